//! Graphs from Rust. The Python tests compare their values with the prototype's and NumPy's.

use tensormill::graph::{AutoGraph, GraphRecipe};
use tensormill::{
    Cpu, Dataset, FrozenRecipe, Gpu, GraphFolder, GraphLoader, GraphOptions, Host, Tensor,
};

#[test]
fn a_loader_resumes_and_its_frozen_form_gives_real_units() {
    let levels = Vec::from_iter((0..60).map(|cell| f64::from(100 + cell)));
    let arrays = [
        ("level", Tensor::from_slice(&[20, 3], &levels).unwrap()),
        ("edges", Tensor::from_slice::<i64>(&[2, 1], &[0, 2]).unwrap()),
    ];
    let recipe = b"window = 2\nhorizons = 1\ntargets = { array = 'level', normalize = 'min-max' }
        group = [{ name = 'x', sources = [{ array = 'level', normalize = 'min-max' }] }]";
    let folder = GraphFolder::new(
        Dataset::from_tensors(arrays, None).unwrap(),
        GraphRecipe::parse("graph.toml", recipe).unwrap(),
    );
    let (host, mut options) = (Host::new(), GraphOptions::default());
    (options.batch_size, options.shuffle) = (4, Some(false));
    let loader = GraphLoader::new(folder.load(&host, Cpu).unwrap(), &options, &host).unwrap();
    let mut epoch = loader.epoch(0);
    let first = epoch.next().unwrap().unwrap();
    let resumed = loader.resume(&epoch.checkpoint()).unwrap();
    let rest = Vec::from_iter(resumed.map(Result::unwrap));
    assert_eq!((rest.len(), &rest), (4, &Vec::from_iter(epoch.map(Result::unwrap))));

    let bytes = loader.freeze().to_bytes().unwrap();
    let frozen = FrozenRecipe::from_bytes("graph.frozen", &bytes, &host).unwrap();
    let real = frozen.denormalize([("y".into(), first["y"].clone())].into()).unwrap();
    assert_eq!(Vec::from_iter(real["y"].to_f64().iter().map(|it| it.round())), levels[6..18]);
    let window = Tensor::from_slice(&[2, 3], &levels[..6]).unwrap();
    let live = frozen.normalize([("level".into(), window)].into()).unwrap();
    assert_eq!(live["x"].bytes(), first["x"].rows(0..1).bytes);
}

#[test]
#[ignore = "needs a wgpu adapter"]
fn a_graph_falls_back_to_the_cpu_only_if_the_gpu_has_no_room() {
    let values = Vec::from_iter((0..1_000_000).map(|cell| cell as f32));
    let arrays = [
        ("x", Tensor::from_slice(&[100, 10_000], &values).unwrap()),
        ("edges", Tensor::from_slice::<i64>(&[2, 0], &[]).unwrap()),
    ];
    let recipe = b"window = 1\ngroup = [{ name = 'x', sources = [{ array = 'x' }] }]";
    let folder = GraphFolder::new(
        Dataset::from_tensors(arrays, None).unwrap(),
        GraphRecipe::parse("graph.toml", recipe).unwrap(),
    );
    let load = |budget| {
        let gpu = Gpu::new().map(|gpu| gpu.memory_budget(budget));
        folder.load_auto(&Host::new(), gpu, 16).unwrap()
    };
    assert!(matches!(load(100_000_000), AutoGraph::Gpu(_)));
    let AutoGraph::Cpu(graph) = load(3_000_000) else { panic!("4 MB do not fit in 3") };
    let window = graph.window(3, &[7, 2], 0).unwrap();
    assert_eq!(window["x"].as_slice::<f32>().unwrap(), [30_007.0, 30_002.0]);
}
