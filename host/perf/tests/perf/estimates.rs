//! Between the rows and beyond them.

use tensormill::perf::{Call, Lookup, Origin, Source};

use super::{estimate, gemm, rule, shaped, source, uniform};

fn three_rows() -> Source {
    source([(1024, 43.1), (2048, 86.7), (4096, 166.0)].map(|(m, took)| (gemm(m, 4096, 4096), took)))
}

fn attention(operator: &str, batch: u32, seq: u32) -> Call {
    let call = Call::new(operator).axis("batch", batch).axis("seq", seq);
    call.axis("heads", 32).axis("kv_heads", 8).axis("head_dim", 128)
}

#[test]
fn a_large_product_is_extrapolated_and_not_clamped() {
    let found = estimate(&three_rows(), &gemm(32768, 4096, 4096));
    assert_eq!(found.source, Origin::Extrapolated);
    assert!((1200.0..1600.0).contains(&found.latency_us), "{found:?}");
}

#[test]
fn a_row_is_returned_as_measured_and_repeats_by_their_median() {
    let source = source([9.0, 100.0, 10.0, 11.0].map(|took| (gemm(8, 8, 8), took)));
    let found = estimate(&source, &gemm(8, 8, 8));
    assert_eq!((found.latency_us, found.source), (10.5, Origin::Measured));
}

#[test]
fn confidence_falls_continuously_with_distance() {
    let source = three_rows();
    let rays: [fn(f64) -> Call; 3] = [
        |far| gemm(4096.0 * far, 4096, 4096),
        |far| gemm(1024.0 / far, 4096, 4096),
        |far| gemm(2048, 4096.0 * far, 4096),
    ];
    for ray in rays {
        let along = (0..700).map(|step| estimate(&source, &ray(1.01f64.powi(step))).confidence);
        let along = Vec::from_iter(along);
        assert!(along.windows(2).all(|it| it[1] < it[0] && it[0] - it[1] < 0.02), "{along:?}");
        assert!(along[0] > 0.95 && along[699] < 0.2, "{along:?}");
    }
    let [near, far] = [2100, 2900].map(|m| estimate(&source, &gemm(m, 4096, 4096)));
    assert!(far.source == Origin::Interpolated && far.confidence < near.confidence);
}

#[test]
fn there_is_no_jump_at_either_edge_of_a_noisy_table() {
    let mut noise = uniform(1);
    let call = |size: f64| Call::new("all_reduce").axis("devices", 8).axis("size", size);
    let sizes = (1..=200).map(|step| f64::from(step) * 1e5);
    let source =
        source(sizes.map(|size| (call(size), (20.0 + size / 1e4) * (0.9 + 0.2 * noise()))));
    for (edge, past) in [(1e5, 1e5 - 1.0), (2e7, 2e7 + 1.0)] {
        let [edge, past] = [edge, past].map(|size| estimate(&source, &call(size)));
        assert_eq!((edge.source, past.source), (Origin::Measured, Origin::Extrapolated));
        assert!((past.latency_us / edge.latency_us - 1.0).abs() < 1e-3, "{edge:?} {past:?}");
    }
}

#[test]
fn rows_at_batch_1_do_not_answer_for_batch_64() {
    for operator in ["attention-prefill", "attention-decode", "an unknown operator"] {
        let row = |seq: u32| (attention(operator, 1, seq), 8.0 + f64::from(seq) / 50.0);
        let source = source([512, 1024, 2048, 4096].map(row));
        let [one, many] = [1, 64].map(|batch| estimate(&source, &attention(operator, batch, 2048)));
        assert!(many.latency_us > 20.0 * one.latency_us, "{operator}: {many:?}");
        assert!(many.source == Origin::Extrapolated && many.confidence < 0.2, "{many:?}");
    }
}

#[test]
fn one_row_and_collinear_rows_give_wary_estimates() {
    let twice = estimate(&source([(gemm(4096, 4096, 4096), 166.0)]), &gemm(8192, 4096, 4096));
    assert!(twice.covers(332.0) && twice.confidence < 0.7, "{twice:?}");

    let cubes = source(
        [1, 2, 4, 8].map(|it| (gemm(512 * it, 512 * it, 512 * it), f64::from(it).powi(3) + 3.0)),
    );
    let [on, off] = [gemm(3000, 3000, 3000), gemm(512, 4096, 1024)].map(|it| estimate(&cubes, &it));
    assert_eq!((on.source, off.source), (Origin::Interpolated, Origin::Extrapolated));
    assert!((on.latency_us / 204.2 - 1.0).abs() < 0.03 && off.confidence < 0.5, "{on:?} {off:?}");
}

#[test]
fn a_tiny_kernel_is_taken_for_a_launch() {
    let source = source([(shaped("Abs", &[&[1]], "fp32"), 2.0)]);
    assert!(estimate(&source, &shaped("aten.abs", &[&[4096]], "fp32")).latency_us < 3.0);
}

#[test]
fn an_unknown_operator_is_learned_and_its_band_covers_nine_in_ten() {
    let mut random = uniform(2);
    let mut draw = || {
        let [rows, width, halo] = [1e4f64.powf(random()), 1e2f64.powf(random()), random() * 8.0];
        let call = Call::new("stencil").axis("rows", rows).axis("width", width);
        let cliff = if width > 30.0 { 1.5 } else { 1.0 };
        let truth = 4.0 + cliff * rows * width.powf(1.5) * (1.0 + halo.floor()) / 100.0;
        (call.axis("halo", halo.floor()), truth * (0.97 + 0.06 * random()))
    };
    let source = source((0..1500).map(|_| draw()));
    let tested =
        Vec::from_iter((0..1000).map(|_| draw()).map(|it| (estimate(&source, &it.0), it.1)));
    let error: f64 = tested.iter().map(|(it, took)| (it.latency_us / took - 1.0).abs()).sum();
    let covered = tested.iter().filter(|(it, took)| it.covers(*took)).count();
    assert!(error < 35.0 && (850..=950).contains(&covered), "{error}, {covered}");
}

#[test]
fn any_table_gives_sound_answers_anywhere() {
    let mut random = uniform(3);
    let sizes = [0.0, -3.0, 1e-9, 1.0, 2.0, 64.0, 65.0, 1e9, 1e18];
    for round in 0..150 {
        let names: &[&str] =
            [&["m", "n", "k"][..], &["devices", "size"], &["elements"], &["x", "y"]][round % 4];
        let least = round % 3 * 2;
        let mut draw = |least: usize| {
            let size = |it: f64| sizes[least + (it * (sizes.len() - least) as f64) as usize];
            let call = names.iter().fold(Call::new("op"), |call, it| call.axis(it, size(random())));
            (call, 10f64.powf(if round % 5 == 0 { 1.0 } else { 20.0 * random() - 8.0 }))
        };
        let rows = Vec::from_iter((0..1 + round * round / 100).map(|_| draw(least)));
        // The host refuses any answer that is not finite, or that lies outside its own interval.
        let source = source(rows.clone());
        assert_eq!(estimate(&source, &rows[0].0).source, Origin::Measured, "round {round}");
        for answer in source.lookup_many(&Vec::from_iter((0..30).map(|_| draw(0).0))).unwrap() {
            assert!(answer.estimate.is_some() || answer.parts[0].rule == "invalid_axis");
        }
    }
}

#[test]
fn operands_lead_to_the_axes_of_plain_tables() {
    let typed = |call: Call| call.key("dtype", "half");
    let source = source([
        (typed(gemm(96, 512, 128)), 1.0),
        (typed(attention("attention-prefill", 2, 256)), 2.0),
        (typed(attention("attention-decode", 2, 256)), 3.0),
        (typed(Call::new("add").axis("elements", 600)), 4.0),
        (
            typed(Call::new("all_reduce").axis("devices", 4).axis("size", 1200))
                .key("size_unit", "bytes"),
            5.0,
        ),
    ]);
    let (sdpa, keys): (_, &[u64]) = ("aten.scaled_dot_product_attention", &[2, 8, 256, 128]);
    let all_reduce = shaped("c10d::allreduce_", &[&[20, 30]], "fp16");
    for (call, took) in [
        (shaped("aten.mm.default", &[&[96, 128], &[128, 512]], "torch.float16"), 1.0),
        (shaped("aten::linear", &[&[3, 32, 128], &[512, 128], &[512]], "c10::Half"), 1.0),
        (shaped("aten.addmm", &[&[512], &[96, 128], &[128, 512]], "FLOAT16"), 1.0),
        (shaped(sdpa, &[&[2, 32, 256, 128], keys, keys], "fp16"), 2.0),
        (shaped(sdpa, &[&[2, 32, 1, 128], keys, keys], "fp16"), 3.0),
        (shaped("torch.ops.aten.add.Tensor", &[&[20, 1], &[30]], "fp16"), 4.0),
        (all_reduce.clone().axis("devices", 4), 5.0),
    ] {
        let found = estimate(&source, &call);
        assert_eq!((found.latency_us, found.source), (took, Origin::Measured), "{call:?}");
    }
    assert_eq!(rule(&source, &all_reduce), "missing_axis");
}

#[test]
fn a_call_that_fits_no_single_table_says_why() {
    let row = |dtype: &str, m: u32| (gemm(m, 64, 64).key("dtype", dtype), f64::from(m));
    let source = source([row("bf16", 8), row("bf16", 16), row("fp8", 8), row("fp8", 16)]);
    let typed = |call: Call| call.key("dtype", "bfloat16");
    for (call, reason) in [
        (typed(Call::new("gemm").axis("m", 12)), "interpolation"),
        (gemm(8, 64, 64), "ambiguous"),
        (gemm(8, 64, 64).key("dtype", "int8"), "dtype_mismatch"),
        (typed(gemm(8, 64, 64)).key("layer", "up"), "key_mismatch"),
        (typed(gemm(8, 64, 64)).axis("tokens", 8), "axis_mismatch"),
        (typed(Call::new("gemm").axis("n", 64)), "missing_axis"),
        (typed(gemm(0, 64, 64)), "invalid_axis"),
    ] {
        assert_eq!(rule(&source, &call), reason, "{call:?}");
    }
    let error = source.lookup(&gemm(f64::NAN, 1, 1)).unwrap_err();
    assert_eq!(error.to_string(), "a call of 'gemm': m cannot be NaN");
}
