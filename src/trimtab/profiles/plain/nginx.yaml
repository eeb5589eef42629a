apiVersion: trimtab.dev/v1alpha1
kind: Profile
metadata: {name: nginx}
spec:
  processes: [nginx]
  folders: [/etc/nginx, /opt/bitnami/nginx/conf]
  check: |
    program=$(readlink "/proc/$PID/exe") || program=nginx
    built=$("$program" -V 2>&1 | sed -n 's/.*--conf-path=\([^ ]*\).*/\1/p')
    file=$ROOT${built:-/opt/bitnami/nginx/conf/nginx.conf} prefix=
    while [ $# -gt 0 ]; do
      case $1 in -c) file=$2 ;; -p) prefix=$2 ;; esac
      shift
    done
    "$program" -t -q -c "$file" ${prefix:+-p "$prefix"}
  reload: {signal: HUP}
  confirm: {newWorkers: true, failure: '\[emerg\]'}
  restartFor:
    - path: ^/etc/nginx/templates/
    - line: ^\s*(load_module|daemon|master_process)\b
