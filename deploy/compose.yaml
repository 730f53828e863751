# MEDIA_FOLDER=~/Videos GRAFANA_PASSWORD=... docker compose -f deploy/compose.yaml up -d
name: castlist

x-confined: &confined
  restart: unless-stopped
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  castlist:
    <<: *confined
    build:
      context: ..
      dockerfile: deploy/Dockerfile
    init: true
    command: [run, /media]
    environment:
      CASTLIST_LOG_FORMAT: json
      # The name by which Prometheus reaches it.
      CASTLIST_HTTP_ALLOWED_HOSTS: castlist
    ports: ["127.0.0.1:8750:8750"]
    volumes:
      - castlist:/data
      - type: bind
        source: ${MEDIA_FOLDER:?set MEDIA_FOLDER to the folder of videos and photos}
        target: /media
        read_only: true

  prometheus:
    <<: *confined
    image: prom/prometheus:v3.16.0
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - prometheus:/prometheus
      - ./prometheus:/etc/prometheus:ro

  grafana:
    <<: *confined
    image: grafana/grafana:13.3.2
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?set GRAFANA_PASSWORD for Grafana's admin user}
      GF_USERS_ALLOW_SIGN_UP: "false"
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_ANALYTICS_CHECK_FOR_PLUGIN_UPDATES: "false"
      GF_NEWS_NEWS_FEED_ENABLED: "false"
      # Updating the bundled Prometheus plugin at start fails on a read-only file system, and leaves it unloaded.
      GF_PLUGINS_PREINSTALL_DISABLED: "true"
      GF_PLUGINS_PREINSTALL_AUTO_UPDATE: "false"
      GF_LOG_MODE: console
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/castlist.json
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - grafana:/var/lib/grafana
      - ./grafana/provisioning:/etc/grafana/provisioning:ro
      - ./grafana/dashboards:/etc/grafana/dashboards:ro

volumes:
  castlist:
  prometheus:
  grafana:
