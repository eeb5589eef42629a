apiVersion: trimtab.dev/v1alpha1
kind: Profile
metadata: {name: prometheus}
spec:
  title: Prometheus
  processes: [prometheus]
  check: |
    last=
    for word; do
      [ "$last" != --config.file ] || file=$word
      case $word in --config.file=*) file=${word#*=} ;; esac
      last=$word
    done
    promtool check config "$file"
  reload:
    signal: HUP
    requires: |
      case " $* " in *--log.level?warn*|*--log.level?error*)
        echo "Prometheus confirms a reload in its log, which needs --log.level=info"; exit 1
      esac
  confirm: {log: Completed loading of configuration file, failure: Failed to apply configuration|Error reloading config, timeout: 60s}
