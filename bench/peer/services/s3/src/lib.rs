zenoh_plugin_trait::declare_plugin!(zenoh_backend_s3::S3Backend);
