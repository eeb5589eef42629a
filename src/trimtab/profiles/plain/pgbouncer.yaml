apiVersion: trimtab.dev/v1alpha1
kind: Profile
metadata: {name: pgbouncer}
spec:
  title: PgBouncer
  processes: [pgbouncer]
  folders: [/bitnami/pgbouncer/conf]
  # It has no check of its own. With nowhere to listen, a second one ends as soon as it has read good files.
  check: |
    for file; do :; done
    [ ! -f "$ROOT/bitnami/pgbouncer/conf/pgbouncer.ini" ] || file=$ROOT/bitnami/pgbouncer/conf/pgbouncer.ini
    printf '%%include %s\n[pgbouncer]\nlisten_addr=\nunix_socket_dir=\npidfile=\nlogfile=\n' "$file" > "$ROOT/check.ini"
    said=$(timeout 10 pgbouncer "$ROOT/check.ini" 2>&1)
    case $said in *ERROR*) ;; *"nowhere to listen on"*) exit 0 ;; esac
    echo "$said"
    exit 1
  reload:
    # Bitnami's image reads copies, which it makes at start.
    script: |
      for file; do :; done
      for mounted in /bitnami/pgbouncer/conf/*; do
        [ ! -f "$mounted" ] || [ "$mounted" -ef "${file%/*}/${mounted##*/}" ] || cp -fL "$mounted" "${file%/*}/" || exit
      done
      kill -s HUP "$PID"
  confirm: {log: re-reading config, failure: 'config file loading failed|TLS configuration could not be'}
  restartFor:
    - line: >-
        (?ix) ^\s*(listen_addr | listen_port | listen_backlog | unix_socket_(dir|mode|group) | user | pidfile | pkt_buf
        | so_reuseport | resolv_conf | disable_pqexec | track_extra_parameters | job_name | service_name) (?=\s*=)
