apiVersion: 1
providers:
  - {name: Louver, type: file, options: {path: /etc/louver-dashboards}}
