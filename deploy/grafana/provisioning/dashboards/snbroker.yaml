apiVersion: 1
providers:
  - name: snbroker
    type: file
    options: {path: /etc/grafana/dashboards}
