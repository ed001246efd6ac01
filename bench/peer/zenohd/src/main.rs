//! Zenoh's router with the stock REST and storage manager plugins linked in.
//!
//! Usage: `zenohd [-c FILE] [--cfg KEY:JSON5]...`. Backends are shared
//! libraries, which the storage manager finds beside this program.

use zenoh::{
    internal::{
        plugins::PluginsManager,
        runtime::{Runtime, RuntimeBuilder},
    },
    Config, Result,
};

fn configure() -> Result<Config> {
    let args: Vec<String> = std::env::args().skip(1).collect();
    let mut config = Config::default();
    let mut settings = Vec::new();
    for pair in args.chunks(2) {
        match pair {
            [flag, file] if flag == "-c" => config = Config::from_file(file)?,
            [flag, setting] if flag == "--cfg" => settings.push(setting),
            _ => return Err("usage: zenohd [-c FILE] [--cfg KEY:JSON5]...".into()),
        }
    }
    if config.get_json("mode")? == "null" {
        config.insert_json5("mode", "'router'")?;
    }
    config.insert_json5("adminspace/enabled", "true")?;
    for setting in settings {
        let (key, value) = setting.split_once(':').ok_or("--cfg takes KEY:JSON5")?;
        config.insert_json5(key.trim_start_matches('/'), value)?;
    }
    Ok(config)
}

async fn start(config: Config) -> Result<Runtime> {
    let wanted = |name: &str| {
        config
            .get_json(&format!("plugins/{name}"))
            .is_ok_and(|section| section != "null")
    };
    let mut plugins = PluginsManager::static_plugins_only();
    if wanted("rest") {
        plugins.declare_static_plugin::<zenoh_plugin_rest::RestPlugin, _>("rest", true);
    }
    if wanted("storage_manager") {
        plugins.declare_static_plugin::<zenoh_plugin_storage_manager::StoragesPlugin, _>(
            "storage_manager",
            true,
        );
    }
    let mut runtime = RuntimeBuilder::new(config)
        .plugins_manager(plugins)
        .build()
        .await?;
    runtime.start().await?;
    Ok(runtime)
}

#[tokio::main]
async fn main() -> Result<()> {
    zenoh::init_log_from_env_or("z=info");
    let _runtime = start(configure()?).await?;
    std::future::pending().await
}
