apiVersion: trimtab.dev/v1alpha1
kind: Profile
metadata: {name: coredns}
spec:
  title: CoreDNS
  images: [coredns]
  reload: {byItself: true, requiresLine: '^\s*reload\b'}
  # By default it looks every 15 to 45 s.
  confirm: {log: Reloading complete, failure: Restart failed|Corefile parse failed, timeout: 50s}
  restartFor:
    - path: (?<!Corefile)(?<!\.server)(?<!\.override)$  # a zone, say, is read again only with a higher serial
