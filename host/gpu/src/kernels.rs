//! Running the kernels of `copy.wgsl`, on buffers of any size.

use tensormill_core::{ByteRange, Result};
use wgpu::{Buffer, BufferUsages};

use crate::link::Link;
use crate::pieces::{self, Piece};
use crate::stream::Stream;

/// `GROUP` in `copy.wgsl`.
const GROUP_LANES: u32 = 64;
/// Several words for each invocation pay for finding its piece.
const LANE_WORDS: u32 = 4;
const PLAN_HEADER_BYTES: usize = 8;

/// What a copy does, and so what its ranges count.
#[derive(Clone, Copy, PartialEq)]
pub enum Operation {
    /// Bytes stay as they are.
    Copy,
    /// Elements go from float16 to float32.
    Widen,
}

pub struct Kernels {
    layout: wgpu::BindGroupLayout,
    copy_words: wgpu::ComputePipeline,
    copy_bytes: wgpu::ComputePipeline,
    widen: wgpu::ComputePipeline,
    plan: Buffer,
    /// Bytes from the host, on their way to a place that is not aligned.
    inbox: Buffer,
    window: u64,
    most_groups: u32,
}

impl Kernels {
    pub fn new(link: &Link) -> Result<Self> {
        let device = &link.device;
        let entries = [0, 1, 2].map(|binding| wgpu::BindGroupLayoutEntry {
            binding,
            visibility: wgpu::ShaderStages::COMPUTE,
            ty: wgpu::BindingType::Buffer {
                ty: wgpu::BufferBindingType::Storage { read_only: binding < 2 },
                has_dynamic_offset: false,
                min_binding_size: None,
            },
            count: None,
        });
        let layout = device.create_bind_group_layout(&wgpu::BindGroupLayoutDescriptor {
            label: None,
            entries: &entries,
        });
        let pipeline_layout = device.create_pipeline_layout(&wgpu::PipelineLayoutDescriptor {
            bind_group_layouts: &[Some(&layout)],
            ..Default::default()
        });
        let module = device.create_shader_module(wgpu::include_wgsl!("copy.wgsl"));
        let [copy_words, copy_bytes, widen] = ["copy_words", "copy_bytes", "widen"].map(|name| {
            device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
                label: Some(name),
                layout: Some(&pipeline_layout),
                module: &module,
                entry_point: Some(name),
                compilation_options: Default::default(),
                cache: None,
            })
        });
        let buffer =
            || link.buffer(link.chunk as u64, BufferUsages::STORAGE | BufferUsages::COPY_DST);
        Ok(Self {
            layout,
            copy_words,
            copy_bytes,
            widen,
            plan: buffer()?,
            inbox: buffer()?,
            window: link.window,
            most_groups: device.limits().max_compute_workgroups_per_dimension,
        })
    }

    /// Copies ranges whose targets do not overlap. `source` is one buffer, or one for each window.
    pub fn run(
        &self,
        stream: &mut Stream,
        operation: Operation,
        source: &[Buffer],
        target: &Buffer,
        ranges: impl Iterator<Item = ByteRange>,
    ) -> Result<()> {
        let unit_bytes = if operation == Operation::Widen { [2, 4] } else { [1, 1] };
        let groups = pieces::by_window(ranges, unit_bytes.map(|bytes| self.window / bytes));
        for ([from, to], mut pieces) in groups {
            let source = match source {
                [whole] => self.window_of(whole, from),
                parts => self.window_of(&parts[from as usize], 0),
            };
            let bindings = [self.plan.as_entire_binding(), source, self.window_of(target, to)];
            let bindings = self.bind(stream, bindings);

            let longest = pieces::split_long_pieces(&mut pieces);
            let is_aligned = || pieces.as_flattened().iter().all(|bytes| bytes % 4 == 0);
            let (kernel, words) = match operation {
                Operation::Widen => (&self.widen, longest),
                Operation::Copy if is_aligned() => (&self.copy_words, longest / 4),
                Operation::Copy => (&self.copy_bytes, longest.div_ceil(4)),
            };
            let most_pieces = (self.plan.size() as usize - PLAN_HEADER_BYTES) / size_of::<Piece>();
            for pieces in pieces.chunks(most_pieces) {
                self.dispatch(stream, kernel, &bindings, pieces, words.div_ceil(LANE_WORDS))?;
            }
        }
        Ok(())
    }

    /// Overwrites exactly these bytes. wgpu's own copies move whole words only.
    pub fn write(
        &self,
        stream: &mut Stream,
        target: &Buffer,
        offset: u64,
        bytes: &[u8],
    ) -> Result<()> {
        if offset.is_multiple_of(4) && bytes.len().is_multiple_of(4) {
            return stream.upload(target, offset, bytes);
        }
        let size = self.inbox.size() as usize;
        for (start, chunk) in (offset..).step_by(size).zip(bytes.chunks(size)) {
            stream.upload(&self.inbox, 0, chunk)?;
            let range = ByteRange { source: 0, target: start, length: chunk.len() as u64 };
            let inbox = std::slice::from_ref(&self.inbox);
            self.run(stream, Operation::Copy, inbox, target, [range].into_iter())?;
        }
        Ok(())
    }

    fn window_of<'a>(&self, buffer: &'a Buffer, number: u64) -> wgpu::BindingResource<'a> {
        let offset = number * self.window;
        let size = wgpu::BufferSize::new(self.window.min(buffer.size() - offset));
        wgpu::BindingResource::Buffer(wgpu::BufferBinding { buffer, offset, size })
    }

    fn bind(&self, stream: &Stream, resources: [wgpu::BindingResource<'_>; 3]) -> wgpu::BindGroup {
        let entry = |(binding, resource)| wgpu::BindGroupEntry { binding, resource };
        stream.link.device.create_bind_group(&wgpu::BindGroupDescriptor {
            label: None,
            layout: &self.layout,
            entries: &Vec::from_iter((0..).zip(resources).map(entry)),
        })
    }

    fn dispatch(
        &self,
        stream: &mut Stream,
        kernel: &wgpu::ComputePipeline,
        bindings: &wgpu::BindGroup,
        pieces: &[Piece],
        lanes: u32,
    ) -> Result<()> {
        let count = pieces.len() as u32;
        let plan = [&[count, lanes], pieces.as_flattened()].concat();
        stream.upload(&self.plan, 0, bytemuck::cast_slice(&plan))?;
        let mut pass = stream.encoder()?.begin_compute_pass(&Default::default());
        pass.set_pipeline(kernel);
        pass.set_bind_group(0, bindings, &[]);
        // Past the limit, each invocation does the work of several.
        pass.dispatch_workgroups((count * lanes).div_ceil(GROUP_LANES).min(self.most_groups), 1, 1);
        Ok(())
    }
}
