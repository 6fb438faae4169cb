//! Getting plugins into a host, and the files that it turns away.

use tensormill::{Error, Fault, Host, Limits, Plugin, TransformSpec};
use tensormill_testing::component;

use crate::support::*;

fn objection(bytes: Vec<u8>) -> String {
    match Plugin::from_bytes("stranger", bytes).and_then(|plugin| Host::new().compile(&plugin)) {
        Err(Error::Plugin { plugin, fault: Fault::Load(cause) }) if plugin == "stranger" => cause,
        other => panic!("{other:?}"),
    }
}

#[test]
fn a_file_that_is_no_plugin_is_refused_with_the_reason() {
    let wat = |text: &str| wat::parse_str(text).unwrap();
    let exporting = |name: &str| format!(r#"(instance $i) (export "{name}" (instance $i))"#);
    let transform = exporting("tensormill:data/transform@0.1.0");
    let inner = r#"(component (core module $m (func (export "f"))) (core instance $i (instantiate $m))
        (func (canon lift (core func $i "f"))))"#;
    let whole = plugin("clip").bytes().to_vec();
    for (bytes, cause) in [
        (
            wat(r#"(component (import "wasi:sockets/tcp@0.2.0" (instance)))"#),
            "it imports 'wasi:sockets/tcp@0.2.0'; plugins get no files",
        ),
        (
            wat(r#"(component (import "system" (func)))"#),
            "it imports 'system'; this host provides only",
        ),
        (wat("(module)"), "it is a core WebAssembly module"),
        (wat("(component)"), "it exports none of"),
        (wat(&format!("(component {inner} {transform})")), "it is composed of several components"),
        (
            wat(&format!("(component {})", exporting("tensormill:data/transform@0.2.0"))),
            "it was built for tensormill:data@0.2.0, and this host has 0.1.0",
        ),
        (whole[..whole.len() / 2].to_vec(), "it is truncated or damaged"),
        (b"\x7fELF\x02\x01\x01".to_vec(), "it is precompiled or native code"),
        (b"version https://git-lfs.github.com/spec/v1\n".to_vec(), "it is a Git LFS pointer"),
        (Vec::new(), "the file is empty"),
    ] {
        let objection = objection(bytes);
        assert!(objection.starts_with(cause), "{objection}");
    }
}

#[test]
fn relaxed_simd_is_refused() {
    let relaxed = "(func $start (drop (i32x4.relaxed_trunc_f32x4_s (v128.const i64x2 0 0))))";
    let objection = objection(starting_with(relaxed).bytes().into());
    assert!(objection.contains("relaxed SIMD"), "{objection}");
}

#[test]
fn a_pinned_plugin_must_have_its_hash() {
    let (path, hash) =
        (component("clip").display().to_string(), plugin("clip").sha256().to_owned());
    let with = |pin: &str| {
        loader(&demo(), &chunks().transform(TransformSpec::new(&path).sha256(pin)), &Host::new())
    };
    assert!(with(&hash.to_uppercase()).is_ok());
    let error = with(&"0".repeat(64)).err().unwrap().to_string();
    assert!(
        error.ends_with(&format!("is pinned to SHA-256 {}, but has {hash}", "0".repeat(64))),
        "{error}"
    );
}

#[test]
fn a_folder_of_plugins_is_known_by_their_names() {
    let plugins =
        Plugin::from_folder(component("clip").with_file_name(""), &Limits::default()).unwrap();
    let host = plugins.into_iter().fold(Host::new(), Host::plugin);
    let with = |name| loader(&demo(), &chunks().transform(TransformSpec::new(name)), &host);
    assert!(values(&with("clip").unwrap(), "action").iter().all(|&x| x == 5.0));
    assert!(with("clpi").err().unwrap().to_string().contains("did you mean 'clip'?"));
}

#[test]
fn a_replacement_takes_the_built_ins_place() {
    let host = Host::new().component("noise", plugin("clip")).unwrap();
    let replaced = loader(&demo(), &chunks().transform(TransformSpec::new("noise")), &host);
    assert!(values(&replaced.unwrap(), "action").iter().all(|&x| x == 5.0));
    let host = Host::new().component("sampler", plugin("clip")).unwrap();
    assert_eq!(
        loader(&demo(), &chunks(), &host).err().unwrap().to_string(),
        "plugin 'clip' cannot be loaded: it does not export the sampler interface"
    );
}
