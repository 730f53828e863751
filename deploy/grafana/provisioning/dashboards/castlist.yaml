apiVersion: 1
providers:
  - name: castlist
    type: file
    options:
      path: /etc/grafana/dashboards
