//! `--device`, and an application that takes the buffers.

use tensormill_testing::{artifacts, pusht};

use crate::support::*;

#[test]
fn with_no_adapter_auto_says_why_it_uses_the_cpu_and_gpu_fails() {
    let scratch = Scratch::with_store();
    let run = |device: &str| {
        let mut command =
            scratch.command(PROGRAM, &format!("batches d.zarr --json --device {device}"));
        // No backend of this name is built in.
        let output = command.env("WGPU_BACKEND", "gl").output().unwrap();
        (output.status.code(), output.stdout, String::from_utf8(output.stderr).unwrap())
    };
    let reason = "there is no Vulkan, Metal or DirectX 12 adapter that WGPU_BACKEND=gl allows\n";
    assert_eq!(run("auto"), (Some(0), run("cpu").1, format!("warning: using the CPU: {reason}")));
    assert_eq!(run("gpu"), (Some(2), Vec::new(), format!("error: {reason}")));
}

#[test]
#[ignore = "needs a wgpu adapter"]
fn auto_takes_only_hardware_and_gpu_keeps_to_its_budget() {
    let scratch = Scratch::with_store();
    let gpu = scratch.json("batches d.zarr --device gpu --gpu-memory 1kB");
    let is_software = gpu["adapter"].as_str().unwrap().starts_with("llvmpipe");
    let auto = scratch.json("batches d.zarr --device auto");
    assert_eq!(auto["device"], if is_software { "cpu" } else { "gpu" });
    assert_eq!((&auto["digest"], gpu["device"].as_str()), (&gpu["digest"], Some("gpu")));
    assert_eq!(
        scratch.error("batches d.zarr --device gpu --gpu-memory 71"),
        "d.zarr: field 'y': at least 72 B are needed on the GPU, whose budget is 71 B"
    );
}

#[test]
fn a_device_plugin_is_evaluated_once_it_is_granted() {
    let scratch = Scratch::new();
    scratch.add_plugin("random-shift");
    scratch.write("d.zarr/.zgroup", r#"{"zarr_format": 2}"#);
    scratch.array("d.zarr/data/img", "|u1", &[6, 5, 7], 0..210);
    scratch.ends(&[6]);
    scratch.write("suite.toml", "[[case]]\nname = 'images'\ndataset = 'd.zarr'");
    let eval = "eval random-shift.wasm --suite suite.toml";
    let refused = scratch.run(eval);
    assert!(String::from_utf8(refused.stdout).unwrap().contains("needs the device capability"));
    assert_eq!(refused.status.code(), Some(1));
    let report = scratch.text(&format!("{eval} --limit device=1MB"));
    assert!(report.contains("ok      images: keeps to its scope"), "{report}");
}

#[test]
#[ignore = "needs TENSORMILL_FIXTURES and a wgpu adapter"]
fn the_gpu_gives_the_cpus_digest_on_real_data() {
    for options in [
        "--window state=0 --window action=0:16 --normalize mean-std",
        "--window state=-1:1 --window action=0:16 --normalize min-max --pad edge --resident float16",
        // 274 MB, which is more than two of lavapipe's bindings. A batch is more than one.
        "--window img=0:2 --episodes 0:20 --batch-size 700",
    ] {
        let [cpu, gpu] = ["cpu", "gpu"].map(|device| {
            Scratch::new()
                .json(&format!("batches {} {options} --device {device}", pusht().display()))
        });
        assert_eq!((&gpu["digest"], gpu["device"].as_str()), (&cpu["digest"], Some("gpu")));
    }
}

#[test]
#[ignore = "needs TENSORMILL_FIXTURES and a wgpu adapter"]
fn an_applications_own_shader_reads_the_buffers_of_real_data() {
    let mut example = Scratch::new().command(artifacts().join("examples/gpu"), "");
    assert_eq!(
        succeeds(example.current_dir(artifacts()).arg(pusht())),
        "largest: [511.0, 511.0]\nbytes that Tensormill read back: 0\n"
    );
}
