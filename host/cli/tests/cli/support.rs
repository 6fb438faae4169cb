//! A scratch folder to run the program in.

use std::fs;
use std::path::PathBuf;
use std::process::{Command, Output};

use serde_json::Value;

pub const PROGRAM: &str = env!("CARGO_BIN_EXE_tensormill");

pub struct Scratch(tempfile::TempDir);

impl Scratch {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), contents).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    /// What a folder holds, hidden files too.
    pub fn list(&self, folder: &str) -> Vec<String> {
        let entries = fs::read_dir(self.path(folder)).into_iter().flatten();
        let mut names =
            Vec::from_iter(entries.map(|it| it.unwrap().file_name().into_string().unwrap()));
        names.sort();
        names
    }

    pub fn add_plugin(&self, name: &str) {
        self.write(&format!("{name}.wasm"), fs::read(tensormill_testing::component(name)).unwrap());
    }

    /// An uncompressed Zarr array of one chunk.
    pub fn array(
        &self,
        name: &str,
        dtype: &str,
        shape: &[u64],
        bytes: impl IntoIterator<Item = u8>,
    ) {
        let metadata = serde_json::json!({
            "zarr_format": 2, "shape": shape, "chunks": shape, "dtype": dtype, "order": "C",
            "compressor": null, "filters": null, "fill_value": 0,
        });
        self.write(&format!("{name}/.zarray"), metadata.to_string());
        self.write(&format!("{name}/{}", vec!["0"; shape.len()].join(".")), Vec::from_iter(bytes));
    }

    pub fn floats(&self, name: &str, shape: &[u64], values: &[f32]) {
        self.array(name, "<f4", shape, values.iter().flat_map(|value| value.to_le_bytes()));
    }

    pub fn ends(&self, ends: &[i64]) {
        self.array(
            "d.zarr/meta/episode_ends",
            "<i8",
            &[ends.len() as u64],
            ends.iter().flat_map(|end| end.to_le_bytes()),
        );
    }

    /// A folder with `d.zarr`: episodes of 4 and 2 frames, in which `x` counts and `y` is constant.
    pub fn with_store() -> Self {
        let scratch = Self::new();
        scratch.write("d.zarr/.zgroup", r#"{"zarr_format": 2}"#);
        scratch.floats("d.zarr/data/x", &[6], &[0.0, 1.0, 2.0, 3.0, 4.0, 5.0]);
        scratch.floats("d.zarr/data/y", &[6, 2], &[7.0; 12]);
        scratch.ends(&[4, 6]);
        scratch
    }

    /// A program, with arguments that hold no spaces.
    pub fn command(&self, program: impl AsRef<std::ffi::OsStr>, arguments: &str) -> Command {
        let mut command = Command::new(program);
        command.current_dir(self.0.path()).args(arguments.split_whitespace());
        command.env("NO_PROXY", "127.0.0.1").env("no_proxy", "127.0.0.1");
        command
    }

    pub fn run(&self, arguments: &str) -> Output {
        self.command(PROGRAM, arguments).output().unwrap()
    }

    pub fn text(&self, arguments: &str) -> String {
        succeeds(&mut self.command(PROGRAM, arguments))
    }

    pub fn json(&self, arguments: &str) -> Value {
        serde_json::from_str(&self.text(&format!("{arguments} --json"))).unwrap()
    }

    /// The one line of a run that must end with status 2 and report nothing.
    pub fn error(&self, arguments: &str) -> String {
        let output = self.run(arguments);
        let said = String::from_utf8(output.stderr).unwrap();
        assert_eq!(
            (output.status.code(), output.stdout.len(), said.lines().count()),
            (Some(2), 0, 1),
            "{said}"
        );
        said.trim_end().strip_prefix("error: ").unwrap().into()
    }
}

pub fn succeeds(command: &mut Command) -> String {
    let Output { status, stdout, stderr } = command.output().unwrap();
    let stdout = String::from_utf8(stdout).unwrap();
    assert!(status.success(), "{command:?}\n{stdout}{}", String::from_utf8_lossy(&stderr));
    stdout
}
