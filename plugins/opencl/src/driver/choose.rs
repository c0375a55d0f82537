//! Picks a platform and a device, or says what is missing.

use std::cmp::Reverse;

use armnn_plugin_api::sdk::{Error, Result};
use opencl3::device::{CL_DEVICE_TYPE_ALL, CL_DEVICE_TYPE_CPU, CL_DEVICE_TYPE_GPU, Device};
use opencl3::error_codes::{CL_PLATFORM_NOT_FOUND_KHR, ClError, DLOPEN_RUNTIME_LOAD_FAILED};
use opencl3::platform::{Platform, get_platforms};

pub(super) fn choose(platform: Option<&str>, device: Option<&str>) -> Result<(Platform, Device)> {
    let platforms = match get_platforms() {
        Ok(platforms) if !platforms.is_empty() => Ok(platforms),
        Ok(_) | Err(ClError(CL_PLATFORM_NOT_FOUND_KHR)) => Err("there is no OpenCL platform: install a driver".into()),
        Err(ClError(DLOPEN_RUNTIME_LOAD_FAILED)) => {
            Err("there is no OpenCL library: libOpenCL.so.1 does not load".into())
        }
        Err(error) => Err(format!("the OpenCL library lists no platform: {error}")),
    };
    let platforms = matching("platform", platform, platforms.map_err(Error::Unsupported)?, |platform| platform.name())?;
    let devices_of = |platform: Platform| {
        platform.get_devices(CL_DEVICE_TYPE_ALL).into_iter().flatten().map(move |id| (platform, Device::new(id)))
    };
    let devices: Vec<_> = platforms.into_iter().flat_map(devices_of).collect();
    if devices.is_empty() {
        return Err(Error::unsupported("there is no OpenCL device, though there is a platform"));
    }
    let preference = |device: &Device| {
        let kind = device.dev_type().unwrap_or(0);
        Reverse((kind & CL_DEVICE_TYPE_GPU != 0, kind & CL_DEVICE_TYPE_CPU == 0))
    };
    let usable = matching("device", device, devices, |(_, device)| device.name())?
        .into_iter()
        .filter(|(_, device)| is_capable(device));
    usable.min_by_key(|(_, device)| preference(device)).ok_or_else(|| {
        Error::unsupported("no OpenCL device has version 1.2 or later, with a compiler and 64-bit integers")
    })
}

fn is_capable(device: &Device) -> bool {
    let version = device.version().unwrap_or_default();
    let has_longs = device.profile().is_ok_and(|profile| profile == "FULL_PROFILE")
        || device.extensions().is_ok_and(|extensions| extensions.contains("cles_khr_int64"));
    !["OpenCL 1.0", "OpenCL 1.1"].iter().any(|old| version.starts_with(old))
        && has_longs
        && device.compiler_available().unwrap_or(false)
}

/// Those that an option asks for, by number or by a part of the name.
fn matching<T>(
    key: &str,
    wanted: Option<&str>,
    all: Vec<T>,
    name: fn(&T) -> opencl3::Result<String>,
) -> Result<Vec<T>> {
    let Some(wanted) = wanted else { return Ok(all) };
    let names: Vec<_> = all.iter().map(|item| name(item).unwrap_or_default()).collect();
    let fits = |place: usize| match wanted.parse::<usize>() {
        Ok(number) if number < names.len() => number == place,
        _ => names[place].to_lowercase().contains(&wanted.to_lowercase()),
    };
    let found: Vec<_> = all.into_iter().enumerate().filter(|(place, _)| fits(*place)).map(|(_, item)| item).collect();
    if found.is_empty() {
        let listed: Vec<_> = names.iter().enumerate().map(|(place, name)| format!("{place} ({name})")).collect();
        return Err(Error::InvalidOption(format!("`{key}` is `{wanted}`, but there is only {}", listed.join(", "))));
    }
    Ok(found)
}
