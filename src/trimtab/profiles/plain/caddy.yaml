apiVersion: trimtab.dev/v1alpha1
kind: Profile
metadata: {name: caddy}
spec:
  title: Caddy
  processes: [caddy]
  check: |
    last=
    for word; do
      shift
      case $last in -c|--config|-a|--adapter|--envfile) set -- "$@" "$last" "$word" ;; esac
      case $word in --config=*|--adapter=*|--envfile=*) set -- "$@" "$word" ;; esac
      last=$word
    done
    caddy validate "$@"
  reload:
    # Without --force it would skip a configuration whose certificate files alone have changed.
    script: |
      last=
      for word; do
        shift
        case $last in -c|--config|-a|--adapter) set -- "$@" "$last" "$word" ;; esac
        case $word in --config=*|--adapter=*) set -- "$@" "$word" ;; esac
        last=$word
      done
      caddy reload --force "$@"
    requires: |
      for word; do
        ! grep -Eqs '^[[:space:]]*admin[[:space:]]+off' "${word#*=}" ||
          { echo "Caddy reloads only through its admin endpoint, which is off"; exit 1; }
      done
  confirm: {exitCode: true}
  restartFor:
    - line: ^\s*admin\b
    - path: \.env$
