apiVersion: trimtab.dev/v1alpha1
kind: Profile
metadata: {name: self-reloading}
spec:
  title: a program that watches its files
  reload: {byItself: true}
  confirm:
    log: (?i)\breload\w* (complete|success)|\bconfig\w* (was )?reloaded\b
    failure: (?i)\breload\w* fail|\b(fail\w*|error|unable) (to |while )?reload
    timeout: 50s
