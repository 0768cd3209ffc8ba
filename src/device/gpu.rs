//! One open GPU: its buffers, its compiled kernels, and whether it still works.

use std::collections::HashMap;
use std::marker::PhantomData;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, OnceLock};

use bytemuck::Pod;
use serde::{Deserialize, Serialize};
use wgpu::BufferUsages;

use super::commands::KernelTime;
use super::resident::Resident;
use super::{Adapter, lock};
use crate::base::{Error, Result};

/// What has been asked of the GPU so far.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Counters {
    /// Kernel launches.
    pub dispatches: u64,
    /// Batches of launches handed to the driver.
    pub submits: u64,
    /// Waits for results.
    pub readbacks: u64,
    /// Bytes sent to the GPU.
    pub bytes_uploaded: u64,
    /// Bytes read from it.
    pub bytes_read: u64,
}

impl std::ops::AddAssign for Counters {
    fn add_assign(&mut self, other: Self) {
        self.dispatches += other.dispatches;
        self.submits += other.submits;
        self.readbacks += other.readbacks;
        self.bytes_uploaded += other.bytes_uploaded;
        self.bytes_read += other.bytes_read;
    }
}

/// An array in GPU memory. Cloning shares it.
#[derive(Clone, Debug)]
pub struct Buffer<T> {
    pub(super) raw: wgpu::Buffer,
    element: PhantomData<T>,
}

/// A buffer of any element type, as a kernel binds it.
pub struct Binding<'a>(pub(super) &'a wgpu::Buffer);

impl<T> Buffer<T> {
    pub fn bind(&self) -> Binding<'_> {
        Binding(&self.raw)
    }
}

/// A compiled kernel.
#[derive(Clone, Debug)]
pub struct Kernel {
    pub(super) name: Arc<str>,
    pub(super) pipeline: wgpu::ComputePipeline,
}

#[derive(Debug)]
pub struct Gpu {
    pub(super) device: wgpu::Device,
    pub(super) queue: wgpu::Queue,
    pub(super) counters: Mutex<Counters>,
    pub(super) resident: Mutex<Resident>,
    pub(super) remembered: Mutex<HashMap<String, serde_json::Value>>,
    /// Set while kernels are being timed.
    pub(super) profile: Mutex<Option<Vec<KernelTime>>>,
    id: u64,
    memory: u64,
    adapter: Adapter,
    kernels: Mutex<HashMap<String, Kernel>>,
    /// The first thing that went wrong. No result is trusted after it.
    failure: Arc<OnceLock<String>>,
}

impl Gpu {
    pub(super) fn open(adapter: &Adapter, memory: u64) -> Result<Self> {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        let timestamps = adapter.handle.features() & wgpu::Features::TIMESTAMP_QUERY;
        let request = adapter.handle.request_device(&wgpu::DeviceDescriptor {
            required_features: wgpu::Features::IMMEDIATES | timestamps,
            required_limits: adapter.handle.limits(),
            ..Default::default()
        });
        let (device, queue) = pollster::block_on(request)
            .map_err(|error| Error::gpu(format!("cannot open {}: {error}", adapter.name)))?;
        let failure = Arc::new(OnceLock::new());
        let (on_error, on_loss) = (failure.clone(), failure.clone());
        device.on_uncaptured_error(Arc::new(move |error: wgpu::Error| {
            on_error.get_or_init(|| error.to_string());
        }));
        device.set_device_lost_callback(move |_, message| {
            on_loss.get_or_init(|| format!("the device was lost. {message}"));
        });
        Ok(Self {
            device,
            queue,
            memory,
            counters: Mutex::default(),
            resident: Mutex::default(),
            remembered: Mutex::default(),
            profile: Mutex::default(),
            id: NEXT_ID.fetch_add(1, Ordering::Relaxed),
            adapter: adapter.clone(),
            kernels: Mutex::default(),
            failure,
        })
    }

    pub fn adapter(&self) -> &Adapter {
        &self.adapter
    }

    pub(super) fn counters(&self) -> Counters {
        *lock(&self.counters)
    }

    /// The most bytes that an op should put in one buffer. It leaves room for a few of them beside
    /// the resident ones.
    pub fn buffer_bytes(&self) -> usize {
        self.adapter.binding_bytes.min(self.memory / 8) as usize
    }

    /// The most bytes that should stay on the GPU from one op to the next.
    pub fn resident_bytes(&self) -> usize {
        (self.memory / 2) as usize
    }

    /// Tells this GPU from every other that the process opens, for those who keep its buffers.
    pub fn id(&self) -> u64 {
        self.id
    }

    /// Marks the GPU as failed, and returns the error for its first failure.
    pub(super) fn fail(&self, cause: impl std::fmt::Display) -> Error {
        let cause = self.failure.get_or_init(|| cause.to_string());
        Error::gpu(format!("{} failed: {}", self.adapter.name, cause.trim()))
    }

    /// Runs `work`, in which wgpu may report a device's error by panicking.
    pub(super) fn guarded<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        catch_unwind(AssertUnwindSafe(work))
            .unwrap_or_else(|_| Err(self.fail("the driver stopped answering")))
    }

    pub(super) fn check(&self) -> Result<()> {
        self.failure.get().map_or(Ok(()), |cause| Err(self.fail(cause)))
    }

    pub fn zeros<T: Pod>(&self, len: usize) -> Buffer<T> {
        let usage = BufferUsages::STORAGE | BufferUsages::COPY_SRC | BufferUsages::COPY_DST;
        // An empty buffer cannot be bound.
        Buffer { raw: self.allocate(len.max(1) * size_of::<T>(), usage), element: PhantomData }
    }

    pub fn upload<T: Pod>(&self, values: &[T]) -> Buffer<T> {
        let buffer = self.zeros(values.len());
        self.queue.write_buffer(&buffer.raw, 0, bytemuck::cast_slice(values));
        lock(&self.counters).bytes_uploaded += size_of_val(values) as u64;
        buffer
    }

    pub(super) fn allocate(&self, bytes: usize, usage: BufferUsages) -> wgpu::Buffer {
        let size = bytes as u64;
        self.device.create_buffer(&wgpu::BufferDescriptor {
            label: None,
            size,
            usage,
            mapped_at_creation: false,
        })
    }

    /// The kernel of this name, compiled on first use. The name must determine the source.
    pub fn kernel(&self, name: &str, source: impl FnOnce() -> String) -> Result<Kernel> {
        let mut kernels = lock(&self.kernels);
        if let Some(kernel) = kernels.get(name) {
            return Ok(kernel.clone());
        }
        let source = wgpu::ShaderSource::Wgsl(source().into());
        let descriptor = wgpu::ShaderModuleDescriptor { label: Some(name), source };
        // SAFETY: only the crate's own kernels come here. Their loops end, they divide by no zero,
        // and their callers pad buffers so that each index is in range. Checks would cost a third
        // of their speed.
        let module = unsafe {
            self.device
                .create_shader_module_trusted(descriptor, wgpu::ShaderRuntimeChecks::unchecked())
        };
        let messages = pollster::block_on(module.get_compilation_info()).messages;
        if let Some(error) =
            messages.iter().find(|said| said.message_type == wgpu::CompilationMessageType::Error)
        {
            return Err(Error::gpu(format!("cannot compile the kernel {name}: {}", error.message)));
        }
        let pipeline = self.device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
            label: Some(name),
            layout: None,
            module: &module,
            entry_point: Some("main"),
            compilation_options: wgpu::PipelineCompilationOptions {
                constants: &[],
                zero_initialize_workgroup_memory: false,
            },
            cache: None,
        });
        self.check()?;
        Ok(kernels.entry(name.into()).or_insert(Kernel { name: name.into(), pipeline }).clone())
    }
}
