//! Queued kernel launches. They go to the driver in batches, and only a read waits.

use std::sync::mpsc;

use bytemuck::Pod;
use wgpu::BufferUsages;

use super::gpu::Binding;
use super::{Buffer, Gpu, Kernel, lock};
use crate::base::Result;

/// The limit on workgroups along an axis of any launch.
pub(crate) const MOST_WORKGROUPS: usize = 65_535;

/// What a launch has to do.
#[derive(Clone, Copy, Debug, Default)]
pub struct Cost {
    /// Arithmetic operations, counting a multiply-add as two.
    pub operations: u64,
    /// Bytes of device memory read and written.
    pub bytes: u64,
}

impl Cost {
    /// The most operations for one launch or one batch. A slow integrated GPU does these in a few
    /// tenths of a second, well inside the two seconds after which Windows resets it.
    pub const MOST_OPERATIONS: u64 = 1 << 36;
}

/// One kernel launch.
pub struct Launch<'a, P> {
    pub kernel: &'a Kernel,
    /// In the order of the kernel's `@binding`s.
    pub buffers: &'a [Binding<'a>],
    /// The kernel's `var<immediate>`.
    pub parameters: P,
    pub workgroups: [usize; 2],
    pub cost: Cost,
}

/// All the launches of one kernel during [`Device::profile`](super::Device::profile).
#[derive(Clone, Debug, Default)]
pub struct KernelTime {
    /// The kernel and its variant.
    pub name: String,
    /// How often it was launched.
    pub launches: u64,
    /// How long the launches ran.
    pub seconds: f64,
    /// Their arithmetic operations, counting a multiply-add as two.
    pub operations: u64,
    /// The bytes of device memory that they read and wrote.
    pub bytes: u64,
}

/// A kernel with its buffers. Binding them costs the host more than a launch does.
#[derive(Clone)]
pub struct Bound {
    kernel: Kernel,
    buffers: wgpu::BindGroup,
}

impl Bound {
    /// `buffers` are in the order of the kernel's `@binding`s.
    pub fn new(gpu: &Gpu, kernel: &Kernel, buffers: &[Binding<'_>]) -> Self {
        let entries: Vec<_> = (buffers.iter().zip(0..))
            .map(|(buffer, binding)| wgpu::BindGroupEntry {
                binding,
                resource: buffer.0.as_entire_binding(),
            })
            .collect();
        let layout = &kernel.pipeline.get_bind_group_layout(0);
        let descriptor = wgpu::BindGroupDescriptor { label: None, layout, entries: &entries };
        Self { kernel: kernel.clone(), buffers: gpu.device.create_bind_group(&descriptor) }
    }
}

struct Queued {
    kernel: Kernel,
    buffers: wgpu::BindGroup,
    parameters: Vec<u8>,
    workgroups: [usize; 2],
    cost: Cost,
}

impl Queued {
    fn record(&self, pass: &mut wgpu::ComputePass<'_>) {
        pass.set_pipeline(&self.kernel.pipeline);
        pass.set_bind_group(0, &self.buffers, &[]);
        pass.set_immediates(0, &self.parameters);
        pass.dispatch_workgroups(self.workgroups[0] as u32, self.workgroups[1] as u32, 1);
    }
}

/// Launches that run in the order in which they were queued.
pub struct Commands<'a> {
    gpu: &'a Gpu,
    queued: Vec<Queued>,
    operations: u64,
}

impl<'a> Commands<'a> {
    pub fn new(gpu: &'a Gpu) -> Self {
        Self { gpu, queued: Vec::new(), operations: 0 }
    }

    pub fn launch<P: Pod>(&mut self, launch: &Launch<'_, P>) -> Result<()> {
        let Launch { kernel, buffers, parameters, workgroups, cost } = *launch;
        let bound = Bound::new(self.gpu, kernel, buffers);
        self.launch_bound(&bound, bytemuck::bytes_of(&parameters), workgroups, cost)
    }

    /// [`Commands::launch`] for a kernel that runs many times on the same buffers.
    pub fn launch_bound(
        &mut self,
        bound: &Bound,
        parameters: &[u8],
        workgroups: [usize; 2],
        cost: Cost,
    ) -> Result<()> {
        // Past this many, the GPU had better start while the rest are being recorded.
        const MOST_QUEUED: usize = 1024;
        if self.operations + cost.operations > Cost::MOST_OPERATIONS
            || self.queued.len() == MOST_QUEUED
        {
            self.flush()?;
        }
        let (Bound { kernel, buffers }, parameters) = (bound.clone(), parameters.to_vec());
        let queued = Queued { kernel, buffers, parameters, workgroups, cost };
        lock(&self.gpu.counters).dispatches += 1;
        self.queued.push(queued);
        self.operations += cost.operations;
        self.gpu.check()
    }

    /// Waits for everything queued, and returns the first `len` elements of `buffer`.
    pub fn read<T: Pod>(&mut self, buffer: &Buffer<T>, len: usize) -> Result<Vec<T>> {
        if len == 0 {
            return Ok(Vec::new());
        }
        let encoder = self.encode_queued()?;
        let values = self.fetch(encoder, &buffer.raw, len)?;
        let mut counters = lock(&self.gpu.counters);
        counters.readbacks += 1;
        counters.bytes_read += size_of_val(values.as_slice()) as u64;
        Ok(values)
    }

    /// Waits for everything queued, so that the buffers which only it holds are freed.
    pub fn wait(&mut self) -> Result<()> {
        let submission_index = self.flush()?;
        let wait = wgpu::PollType::Wait { submission_index, timeout: None };
        self.gpu.device.poll(wait).map_err(|error| self.gpu.fail(error))?;
        self.gpu.check()
    }

    fn flush(&mut self) -> Result<Option<wgpu::SubmissionIndex>> {
        let encoder = self.encode_queued()?;
        Ok(self.submit(encoder))
    }

    fn encode_queued(&mut self) -> Result<wgpu::CommandEncoder> {
        if !self.queued.is_empty()
            && lock(&self.gpu.profile).is_some()
            && self.gpu.device.features().contains(wgpu::Features::TIMESTAMP_QUERY)
        {
            self.run_timed()?;
        }
        let mut encoder = self.gpu.device.create_command_encoder(&Default::default());
        let mut pass = encoder.begin_compute_pass(&Default::default());
        self.queued.iter().for_each(|queued| queued.record(&mut pass));
        drop(pass);
        Ok(encoder)
    }

    fn submit(&mut self, encoder: wgpu::CommandEncoder) -> Option<wgpu::SubmissionIndex> {
        self.queued.clear();
        self.operations = 0;
        lock(&self.gpu.counters).submits += 1;
        self.gpu.queue.submit([encoder.finish()])
    }

    fn fetch<T: Pod>(
        &mut self,
        mut encoder: wgpu::CommandEncoder,
        buffer: &wgpu::Buffer,
        len: usize,
    ) -> Result<Vec<T>> {
        let gpu = self.gpu;
        let staging =
            gpu.allocate(len * size_of::<T>(), BufferUsages::MAP_READ | BufferUsages::COPY_DST);
        encoder.copy_buffer_to_buffer(buffer, 0, &staging, 0, (len * size_of::<T>()) as u64);
        let submission = self.submit(encoder);
        gpu.check()?;
        let (sender, mapped) = mpsc::channel();
        staging.map_async(wgpu::MapMode::Read, .., move |result| drop(sender.send(result)));
        let wait = wgpu::PollType::Wait { submission_index: submission, timeout: None };
        gpu.device.poll(wait).map_err(|error| gpu.fail(error))?;
        // Another thread's poll may be the one that runs the callback.
        mapped.recv().map_err(|error| gpu.fail(error))?.map_err(|error| gpu.fail(error))?;
        gpu.check()?;
        let bytes = staging.get_mapped_range(..).map_err(|error| gpu.fail(error))?;
        Ok(bytemuck::pod_collect_to_vec(&bytes))
    }

    /// Runs what is queued with each launch in a pass of its own, which the GPU's clock can time.
    fn run_timed(&mut self) -> Result<()> {
        let (gpu, queued) = (self.gpu, std::mem::take(&mut self.queued));
        let count = 2 * queued.len() as u32;
        let clock = wgpu::QuerySetDescriptor { label: None, ty: wgpu::QueryType::Timestamp, count };
        let query_set = &gpu.device.create_query_set(&clock);
        let mut encoder = gpu.device.create_command_encoder(&Default::default());
        for (queued, start) in queued.iter().zip((0..).step_by(2)) {
            let timestamp_writes = Some(wgpu::ComputePassTimestampWrites {
                query_set,
                beginning_of_pass_write_index: Some(start),
                end_of_pass_write_index: Some(start + 1),
            });
            let pass = wgpu::ComputePassDescriptor { label: None, timestamp_writes };
            queued.record(&mut encoder.begin_compute_pass(&pass));
        }
        let usage = BufferUsages::QUERY_RESOLVE | BufferUsages::COPY_SRC;
        let resolved = gpu.allocate(count as usize * size_of::<u64>(), usage);
        encoder.resolve_query_set(query_set, 0..count, &resolved, 0);
        let ticks: Vec<[u64; 2]> = self.fetch(encoder, &resolved, queued.len())?;

        let mut profile = lock(&gpu.profile);
        let Some(times) = &mut *profile else { return Ok(()) };
        let tick_seconds = f64::from(gpu.queue.get_timestamp_period()) * 1e-9;
        for (queued, [start, end]) in queued.iter().zip(ticks) {
            let name = &*queued.kernel.name;
            let index = times.iter().position(|time| time.name == name).unwrap_or_else(|| {
                times.push(KernelTime { name: name.into(), ..KernelTime::default() });
                times.len() - 1
            });
            let time = &mut times[index];
            time.launches += 1;
            time.seconds += end.saturating_sub(start) as f64 * tick_seconds;
            time.operations += queued.cost.operations;
            time.bytes += queued.cost.bytes;
        }
        Ok(())
    }
}
