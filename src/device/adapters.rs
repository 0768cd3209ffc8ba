//! The GPUs that this machine offers.

use wgpu::DeviceType;

use super::allowance;
use crate::base::{Error, Result};

/// A GPU, or a driver that imitates one in software.
#[derive(Clone, Debug)]
pub struct Adapter {
    /// The driver's name for it.
    pub name: String,
    /// `discrete`, `integrated`, `virtual`, `software` or `other`.
    pub kind: &'static str,
    /// `vulkan`, `metal` or `dx12`.
    pub backend: &'static str,
    /// The driver and its version.
    pub driver: String,
    /// The most bytes that a kernel can see in one buffer.
    pub binding_bytes: u64,
    /// The most bytes that a workgroup can share.
    pub workgroup_bytes: u32,
    /// The most threads in a workgroup.
    pub workgroup_threads: u32,
    pub(super) handle: wgpu::Adapter,
}

/// Adapter kinds, best first.
const KINDS: [(DeviceType, &str); 5] = [
    (DeviceType::DiscreteGpu, "discrete"),
    (DeviceType::IntegratedGpu, "integrated"),
    (DeviceType::VirtualGpu, "virtual"),
    (DeviceType::Other, "other"),
    (DeviceType::Cpu, SOFTWARE),
];
const SOFTWARE: &str = "software";

impl Adapter {
    /// Whether it runs on the CPU, where it is good for checking kernels and nothing else.
    pub fn is_software(&self) -> bool {
        self.kind == SOFTWARE
    }
}

/// Every adapter, best first. `--device gpu:N` counts along this list from zero. In a Slurm job, it
/// has only the hardware that the job was granted.
pub fn adapters() -> Vec<Adapter> {
    let mut settings = wgpu::InstanceDescriptor::new_without_display_handle();
    settings.flags = wgpu::InstanceFlags::empty();
    let instance = wgpu::Instance::new(settings.with_env());
    let mut found = pollster::block_on(instance.enumerate_adapters(wgpu::Backends::PRIMARY));
    if let Some(granted) = allowance::granted_gpus() {
        let all: Vec<_> = found.iter().map(wgpu::Adapter::get_info).collect();
        let cards = all.iter().filter(|info| info.device_type == DeviceType::DiscreteGpu);
        let own =
            allowance::among(cards.map(|info| info.device_pci_bus_id.as_str()).collect(), &granted);
        found.retain(|handle| match handle.get_info() {
            info if info.device_type == DeviceType::DiscreteGpu => {
                own.contains(&&*info.device_pci_bus_id)
            }
            info => info.device_type == DeviceType::Cpu || !granted.is_empty(),
        });
    }
    let of_kind = |(device_type, kind)| {
        let matching =
            found.iter().filter(move |handle| handle.get_info().device_type == device_type);
        matching.map(move |handle| describe(handle, kind))
    };
    KINDS.into_iter().flat_map(of_kind).collect()
}

fn describe(handle: &wgpu::Adapter, kind: &'static str) -> Adapter {
    let (info, limits) = (handle.get_info(), handle.limits());
    Adapter {
        name: info.name,
        kind,
        backend: info.backend.to_str(),
        driver: format!("{} {}", info.driver, info.driver_info).trim().into(),
        binding_bytes: limits.max_storage_buffer_binding_size.min(limits.max_buffer_size),
        workgroup_bytes: limits.max_compute_workgroup_storage_size,
        workgroup_threads: limits.max_compute_invocations_per_workgroup,
        handle: handle.clone(),
    }
}

/// The adapter with this number, or the best one.
pub(super) fn numbered(number: Option<usize>) -> Result<Adapter> {
    let found = adapters();
    match (found.get(number.unwrap_or(0)), number) {
        (Some(adapter), _) => Ok(adapter.clone()),
        (None, Some(number)) if !found.is_empty() => Err(Error::input(format!(
            "there is no gpu:{number}; the last that `bakeoff devices` lists is gpu:{}",
            found.len() - 1
        ))),
        (None, _) => Err(Error::failed(
            "no GPU was found; install its Vulkan, Metal or DirectX 12 driver, or use `--device cpu`",
        )),
    }
}

pub(super) fn hardware() -> Option<Adapter> {
    adapters().into_iter().find(|adapter| !adapter.is_software())
}
