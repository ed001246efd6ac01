zenoh_plugin_trait::declare_plugin!(zenoh_backend_influxdb::InfluxDbBackend);
