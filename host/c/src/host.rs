//! Hosts and their plugins.

use std::ffi::c_char;
use std::path::Path;

use tensormill::{Host, Limits, Plugin, Result};

use crate::status::{TensormillStatus, bytes, call, given, make, string};

/// Plugins, limits and threads. A null one stands for the defaults.
#[derive(Default)]
pub struct TensormillHost {
    host: Host,
    limits: Limits,
}

pub fn or_default(host: Option<&TensormillHost>) -> Host {
    host.map_or_else(Host::new, |it| it.host.clone())
}

fn change(
    host: Option<&mut TensormillHost>,
    change: impl FnOnce(Host, &mut Limits) -> Result<Host>,
) -> TensormillStatus {
    call(|| {
        let TensormillHost { host, limits } = given(host, "host")?;
        *host = change(host.clone(), limits)?;
        Ok(())
    })
}

/// Makes a host with the built-in components and the default limits.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tensormill_host_new(out: *mut *mut TensormillHost) -> TensormillStatus {
    make(out, || Ok(TensormillHost::default()))
}

/// Sets a limit on plugins, such as "time" to "30s" or "memory" to "4GB".
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tensormill_host_set_limit(
    host: Option<&mut TensormillHost>,
    name: *const c_char,
    value: *const c_char,
) -> TensormillStatus {
    change(host, |host, limits| {
        limits.set(&string(name, "name")?, &string(value, "value")?)?;
        Ok(host.limits(*limits))
    })
}

/// Sets how many threads may read and prefetch. With 1, all work is done on the caller's.
#[unsafe(no_mangle)]
pub extern "C" fn tensormill_host_set_threads(
    host: Option<&mut TensormillHost>,
    threads: usize,
) -> TensormillStatus {
    change(host, |host, _| Ok(host.threads(threads)))
}

/// Keeps up to `most_bytes` of videos' decoded frames in a folder, for later epochs and runs.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tensormill_host_set_frame_cache(
    host: Option<&mut TensormillHost>,
    folder: *const c_char,
    most_bytes: u64,
) -> TensormillStatus {
    change(host, |host, _| {
        Ok(host.frame_cache(string(folder, "folder")?).frame_cache_bytes(most_bytes))
    })
}

/// Lets recipes use a plugin's file, or each one in a folder, by its name without ".wasm".
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tensormill_host_add_plugins(
    host: Option<&mut TensormillHost>,
    path: *const c_char,
) -> TensormillStatus {
    change(host, |host, limits| {
        let path = string(path, "path")?;
        Ok(match Path::new(&path).is_dir() {
            true => Plugin::from_folder(path, limits)?.into_iter().fold(host, Host::plugin),
            false => host.plugin(Plugin::from_file_within(path, limits)?),
        })
    })
}

/// Lets recipes use a plugin in memory by `name`. The bytes are copied.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tensormill_host_add_plugin_bytes(
    host: Option<&mut TensormillHost>,
    name: *const c_char,
    data: *const u8,
    len: usize,
) -> TensormillStatus {
    change(host, |host, _| {
        Ok(host.plugin(Plugin::from_bytes(&string(name, "name")?, bytes(data, len)?)?))
    })
}

/// Puts a plugin's file in a built-in's place, or in the role "sampler" or "statistics".
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tensormill_host_set_component(
    host: Option<&mut TensormillHost>,
    role: *const c_char,
    path: *const c_char,
) -> TensormillStatus {
    change(host, |host, limits| {
        host.component(
            &string(role, "role")?,
            Plugin::from_file_within(string(path, "path")?, limits)?,
        )
    })
}

/// Frees a host.
#[unsafe(no_mangle)]
pub extern "C" fn tensormill_host_free(_host: Option<Box<TensormillHost>>) {}
