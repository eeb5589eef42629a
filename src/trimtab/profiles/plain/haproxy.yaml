apiVersion: trimtab.dev/v1alpha1
kind: Profile
metadata: {name: haproxy}
spec:
  title: HAProxy
  processes: [haproxy]
  check: |
    last=
    for word; do
      shift
      [ "$last" != -f ] || set -- "$@" -f "$word"
      last=$word
    done
    haproxy -c "$@"
  reload:
    signal: USR2
    requires: |
      grep -qs "^PPid:[[:space:]]*$PID\$" /proc/[0-9]*/status ||
        { echo "HAProxy reloads only in master-worker mode; start it with -W"; exit 1; }
      ! haproxy -v | grep -Eq 'version (1\.|2\.[0-4]\.)' ||
        { echo "HAProxy confirms a reload only from version 2.5"; exit 1; }
  # From 3.1 a worker is forked before the files are read, so a new one alone shows nothing.
  confirm: {newWorkers: true, log: Loading success, failure: '\[ALERT\]|Loading failure'}
