//! Finding calls among those that were timed with their operands.

use tensormill::perf::{Call, Lookup, Origin, Source};

use super::{estimate, imported, rule, shaped};

const KERNELS: &str = r#"Type,Input Shapes,Input Data Types,Input Formats,Duration(us)
MatMulV2,"""136,5120;320,48,16,16""",DT_BF16;DT_BF16,ND;FRACTAL_NZ,45
MatMulV2,"""200,64;96,64""",DT_BF16;DT_BF16,ND;ND,7
BatchMatMul,"""4,200,64;4,96,64""",DT_BF16;DT_BF16,ND;ND,19
Scale,"""136,640;;640""",DT_BF16;DT_UNDEFINED;DT_BF16,ND;NULL;ND,3
Shift,"""1,5120""",DT_BF16,ND,2
Quantize,"""200,64;64;64""",DT_BF16;FLOAT;FLOAT,ND;ND;ND,5
Cube,"""200,64""",DT_BF16,ND,4
"#;

const MAPPING: &str = r#"
version: "1"
operator_mappings:
  "my.project.default": {kernel_type: MatMulV9, alternate_kernel_types: [MatMulV2]}
  my.quantize.default:
    kernel_type: Quantize
    alternate_kernel_types:
    tc_input_count: 1
    notes: the scales are the kernel's own
  my.fused.default: {zero_cost: true}
  my.both.default: {composite: true, sub_kernels: [Cube, MatMulV2]}
  my.reduced.default: {composite: true, sub_kernels: [MatMulV2, hcom_allReduce_]}
  my.absent.default: {composite: true, sub_kernels: [Sphere, Cone]}
"#;

fn source() -> Source {
    imported(&[("kernel_details.csv", KERNELS), ("op_mapping.yaml", MAPPING)])
}

fn call(operator: &str, shapes: &[&[u64]]) -> Call {
    shaped(operator, shapes, "bfloat16")
}

#[test]
fn each_rule_matches_and_is_named() {
    let source = source();
    for (call, name, took) in [
        (call("aten.mm", &[&[136, 5120], &[5120, 768]]), "identity", 45.0),
        (call("Scale", &[&[136, 640], &[], &[640]]), "identity", 3.0),
        (call("Scale", &[&[1, 136, 640], &[640]]), "batch_strip", 3.0),
        (call("aten.mm", &[&[200, 64], &[64, 96]]), "transpose", 7.0),
        (call("aten.bmm", &[&[4, 200, 64], &[4, 64, 96]]), "batched_transpose", 19.0),
        (call("Scale", &[&[144, 640], &[640]]), "padding", 3.0),
        (call("Scale", &[&[8, 17, 640], &[640]]), "flatten_3d", 3.0),
        (call("Scale", &[&[136, 5, 128], &[640]]), "merge_last_dims", 3.0),
        (call("Scale", &[&[1, 144, 640], &[640]]), "batch_strip+padding", 3.0),
        (call("aten.mm", &[&[224, 64], &[64, 96]]), "transpose+padding", 7.0),
        (call("aten.bmm", &[&[4, 208, 64], &[4, 64, 96]]), "batched_transpose+padding", 19.0),
        (call("Scale", &[&[9, 16, 640], &[640]]), "flatten_3d+padding", 3.0),
        (call("Scale", &[&[144, 5, 128], &[640]]), "merge_last_dims+padding", 3.0),
        (call("my.project.default", &[&[200, 64], &[96, 64]]), "identity", 7.0),
        (call("my::quantize", &[&[200, 64], &[1]]), "identity", 5.0),
        (call("my.fused.default", &[&[3]]), "zero_cost", 0.0),
        (call("aten.view.default", &[&[3]]), "zero_cost", 0.0),
    ] {
        let found = estimate(&source, &call);
        let got = (rule(&source, &call), found.latency_us, found.source);
        assert_eq!(got, (name.into(), took, Origin::Measured), "{call:?}");
    }
}

#[test]
fn the_record_has_both_shapes_with_fractal_nz_restored() {
    let answer = source().lookup(&call("aten.mm", &[&[1, 136, 5120], &[5120, 768]])).unwrap();
    let part = &answer.parts[0];
    assert_eq!(part.kernel, "MatMulV2");
    assert_eq!(part.query_shapes, [vec![1, 136, 5120], vec![5120, 768]]);
    assert_eq!(part.matched_shapes, [[136, 5120], [5120, 768]]);
}

#[test]
fn a_row_at_1_is_no_measurement_at_64() {
    let found = estimate(&source(), &call("Shift", &[&[64, 5120]]));
    assert!(found.source == Origin::Extrapolated && found.latency_us > 2.0, "{found:?}");
}

#[test]
fn other_shapes_of_as_many_elements_are_not_called_measured() {
    assert_eq!(estimate(&source(), &call("Cube", &[&[64, 200]])).source, Origin::Interpolated);
}

#[test]
fn a_miss_has_its_reason() {
    let source = source();
    for (call, reason) in [
        (call("my.unheard_of", &[&[8]]), "unmapped"),
        (call("aten.gelu", &[&[8]]), "no_data"),
        (call("Scale", &[&[136, 640]]), "input_count_mismatch"),
        (call("aten.mm", &[&[200, 64], &[65, 96]]), "shape_mismatch"),
        (shaped("Cube", &[&[200, 64]], "float32"), "dtype_mismatch"),
        (shaped("Cube", &[&[200, 64]], "posit9"), "dtype_unmapped"),
    ] {
        let answer = source.lookup(&call).unwrap();
        let part = &answer.parts[0];
        assert_eq!((answer.estimate, &*part.rule), (None, reason), "{part:?}");
        assert!(part.matched_shapes.is_empty());
    }
}

#[test]
fn a_composite_adds_its_parts_and_names_those_it_lacks() {
    let (source, shapes): (_, &[&[u64]]) = (source(), &[&[200, 64], &[96, 64]]);
    let whole = estimate(&source, &call("my.both", shapes));
    assert_eq!((whole.latency_us, whole.source), (11.0, Origin::Measured));

    let answer = source.lookup(&call("my.reduced", shapes)).unwrap();
    let partial = answer.estimate.unwrap();
    assert_eq!((partial.latency_us, partial.source), (7.0, Origin::Partial));
    assert!(partial.confidence <= 0.5);
    let missing = Vec::from_iter(answer.missing().map(|it| (&*it.kernel, &*it.query_shapes[0])));
    assert_eq!(missing, [("hcom_allReduce_", &[200, 96][..])]);

    let absent = source.lookup(&call("my.absent", shapes)).unwrap();
    assert_eq!((absent.estimate, absent.missing().count()), (None, 2));

    let collectives = "message_bytes,num_devices,dtype,Duration(us)\n38400,8,DT_BF16,30";
    let files = [("k.csv", KERNELS), ("m.yaml", MAPPING), ("hcom_allReduce_.csv", collectives)];
    let reduced = estimate(&imported(&files), &call("my.reduced", shapes).axis("devices", 8));
    assert_eq!((reduced.latency_us, reduced.source), (37.0, Origin::Measured));
}

#[test]
fn two_matrices_are_a_batch_of_one() {
    let rows = "op,batch,m,n,k,latency_us\ngemm,1,8,32,64,5\ngemm,4,8,32,64,17";
    let source = imported(&[("rows.csv", rows)]);
    let call = shaped("aten.mm", &[&[8, 64], &[64, 32]], "bf16");
    assert_eq!(estimate(&source, &call).latency_us, 5.0);
}

#[test]
fn shapes_that_the_operator_cannot_take_are_a_miss_that_says_so() {
    let rows = "op,m,n,k,elements,latency_us\ngemm,8,32,64,,5\nadd,,,,20,3";
    let source = imported(&[("rows.csv", rows)]);
    assert_eq!(estimate(&source, &call("aten.add", &[&[4, 1], &[5]])).latency_us, 3.0);
    for (call, note) in [
        (call("aten.add", &[&[4, 5], &[3]]), "[[4, 5], [3]] do not broadcast"),
        (call("aten.mm", &[&[8, 64], &[65, 32]]), "make no matrix product"),
        (call("aten.scaled_dot_product_attention", &[&[8, 64], &[8, 64]]), "queries and keys"),
    ] {
        let part = source.lookup(&call).unwrap().parts.remove(0);
        assert!(part.rule == "shape_mismatch" && part.note.contains(note), "{part:?}");
    }
}
