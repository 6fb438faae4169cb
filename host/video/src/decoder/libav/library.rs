//! A libavcodec that is loaded at run time, and the little of its structures that is needed.

use std::ffi::{CStr, c_char, c_int, c_uint, c_void};
use std::path::Path;

use anyhow::{Result, ensure};

pub type Opaque = *mut c_void;
pub type GetBuffer = unsafe extern "C" fn(Opaque, *mut Frame, c_int) -> c_int;

/// The start of `AVCodec`. Each of these starts has been the same since FFmpeg 4.
#[repr(C)]
pub struct Codec {
    names: [*const c_char; 2],
    pub kind: c_int,
    pub id: c_int,
}

/// The start of `AVCodecParameters`.
#[repr(C)]
pub struct Parameters {
    pub kind: c_int,
    pub id: c_int,
    tag: u32,
    pub extradata: *mut u8,
    pub extradata_size: c_int,
}

/// The start of `AVPacket`.
#[repr(C)]
pub struct Packet {
    buffer: Opaque,
    pub pts: i64,
    dts: i64,
    pub data: *mut u8,
    pub size: c_int,
}

/// The start of `AVFrame`.
#[repr(C)]
pub struct Frame {
    pub data: [*mut u8; 8],
    pub strides: [c_int; 8],
    extended_data: Opaque,
    pub width: c_int,
    pub height: c_int,
    samples: c_int,
    pub format: c_int,
    moving: [c_int; 4],
    pub pts: i64,
}

/// The members of `AVFrame` from `flags` on, which move together from version to version.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Colours {
    pub flags: c_int,
    pub range: c_int,
    primaries: c_int,
    transfer: c_int,
    pub matrix: c_int,
    pub siting: c_int,
}

macro_rules! functions {
    ($($name:ident: fn($($argument:ty),*) $(-> $result:ty)?;)*) => {
        pub struct Functions {
            $(pub $name: unsafe extern "C" fn($($argument),*) $(-> $result)?,)*
        }

        impl Functions {
            /// Finds the functions. libavutil's are found through the library's dependencies.
            fn find(library: &libloading::Library) -> Result<Self> {
                // SAFETY: these are the signatures in FFmpeg's headers.
                unsafe { Ok(Self { $($name: *library.get(stringify!($name).as_bytes())?,)* }) }
            }
        }
    };
}

functions! {
    avcodec_version: fn() -> c_uint;
    avcodec_find_decoder_by_name: fn(*const c_char) -> *const Codec;
    avcodec_alloc_context3: fn(*const Codec) -> Opaque;
    avcodec_free_context: fn(*mut Opaque);
    avcodec_parameters_alloc: fn() -> *mut Parameters;
    avcodec_parameters_free: fn(*mut *mut Parameters);
    avcodec_parameters_to_context: fn(Opaque, *const Parameters) -> c_int;
    avcodec_open2: fn(Opaque, *const Codec, *mut Opaque) -> c_int;
    avcodec_send_packet: fn(Opaque, *const Packet) -> c_int;
    avcodec_receive_frame: fn(Opaque, *mut Frame) -> c_int;
    avcodec_flush_buffers: fn(Opaque);
    avcodec_default_get_buffer2: fn(Opaque, *mut Frame, c_int) -> c_int;
    av_packet_alloc: fn() -> *mut Packet;
    av_packet_free: fn(*mut *mut Packet);
    av_new_packet: fn(*mut Packet, c_int) -> c_int;
    av_frame_alloc: fn() -> *mut Frame;
    av_frame_free: fn(*mut *mut Frame);
    avcodec_find_encoder_by_name: fn(*const c_char) -> *const Codec;
    avcodec_send_frame: fn(Opaque, *const Frame) -> c_int;
    avcodec_receive_packet: fn(Opaque, *mut Packet) -> c_int;
    av_frame_get_buffer: fn(*mut Frame, c_int) -> c_int;
    av_get_pix_fmt: fn(*const c_char) -> c_int;
    av_mallocz: fn(usize) -> *mut u8;
    av_opt_set: fn(Opaque, *const c_char, *const c_char, c_int) -> c_int;
    av_get_pix_fmt_name: fn(c_int) -> *const c_char;
}

pub struct Library {
    pub functions: Functions,
    pub version: String,
    pub major: u8,
    /// The bytes from a frame's start to its `flags`, and to its `decode_error_flags`.
    offsets: [usize; 2],
    /// The bytes from a context's start to its `get_buffer2`.
    pub get_buffer_offset: usize,
}

fn open(path: &Path) -> Result<&'static libloading::Library> {
    // SAFETY: the user has installed it, and FFmpeg does nothing of note as it is loaded.
    Ok(Box::leak(Box::new(unsafe { libloading::Library::new(path)? })))
}

/// The libraries in PyAV's wheel may not know where the others are. Once one is loaded, though,
/// the system finds it by its name.
fn open_after_its_neighbours(path: &Path) -> Result<&'static libloading::Library> {
    let wheel = path.parent().filter(|folder| folder.ends_with("av.libs"));
    let files = wheel.into_iter().flat_map(std::fs::read_dir).flatten().flatten();
    let mut unloaded = Vec::from_iter(files.map(|file| file.path()).filter(|it| it != path));
    loop {
        let before = unloaded.len();
        unloaded.retain(|neighbour| open(neighbour).is_err());
        match open(path) {
            Err(_) if unloaded.len() < before => {}
            outcome => return outcome,
        }
    }
}

impl Library {
    /// Loads a library for the rest of the process's life.
    pub fn load(path: &Path) -> Result<&'static Self> {
        ensure!(size_of::<usize>() == 8, "its layout is known only for 64 bits");
        let library = open(path).or_else(|_| open_after_its_neighbours(path))?;
        let functions = Functions::find(library)?;
        // SAFETY: it takes nothing.
        let [_, major, minor, patch] = unsafe { (functions.avcodec_version)() }.to_be_bytes();
        let version = format!("{major}.{minor}.{patch}");
        ensure!(major >= 58, "its version is {version}, and the oldest that works is 58");
        let offsets = match major {
            58 => [380, 440],
            59 | 60 => [316, 376],
            61 => [292, 344],
            _ => [276, 320],
        };
        let get_buffer_offset = if major == 58 { 456 } else { 408 };
        let library = Self { functions, version, major, offsets, get_buffer_offset };
        ensure!(library.has_expected_frame_layout(), "the frames of version {major} are not known");
        Ok(Box::leak(Box::new(library)))
    }

    /// Whether frames have the expected layout. A new frame has telltale values, which show whether
    /// a later version has moved them.
    fn has_expected_frame_layout(&self) -> bool {
        const UNSPECIFIED: c_int = 2;
        // SAFETY: a frame is larger than the offsets, and is freed once.
        unsafe {
            let mut frame = (self.functions.av_frame_alloc)();
            let Some(Frame { format, pts, .. }) = frame.as_ref() else { return false };
            let (Colours { flags, range, primaries, transfer, matrix, siting }, errors) =
                self.details(frame);
            let is_right = (*format, *pts, [flags, range, siting, errors])
                == (-1, i64::MIN, [0; 4])
                && [primaries, transfer, matrix] == [UNSPECIFIED; 3];
            (self.functions.av_frame_free)(&mut frame);
            is_right
        }
    }

    /// A frame's colours and its `decode_error_flags`. It must be one of this library's.
    pub unsafe fn details(&self, frame: *const Frame) -> (Colours, c_int) {
        let [colours, errors] = self.offsets;
        // SAFETY: those members lie there in this version.
        unsafe { (*frame.byte_add(colours).cast(), *frame.byte_add(errors).cast()) }
    }

    pub fn decoder(&self, name: &CStr) -> Option<&'static Codec> {
        // SAFETY: a codec is static, and the library is never unloaded.
        unsafe { (self.functions.avcodec_find_decoder_by_name)(name.as_ptr()).as_ref() }
    }
}
