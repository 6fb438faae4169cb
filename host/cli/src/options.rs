//! The options that several commands share.

use std::path::PathBuf;
use std::str::FromStr;
use std::sync::Arc;

use anyhow::{Result, anyhow, ensure};
use clap::Args;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use tensormill::front::{Override, UnlistedField};
use tensormill::{
    Absent, Episodes, Host, ImageSpec, Limits, Mode, Offsets, Pad, Plugin, Preset, Recipe,
    Residency,
};

use crate::terminal::Terminal;

#[derive(Args)]
#[command(next_help_heading = "Host")]
pub struct HostOptions {
    /// Refuse input that would otherwise get a warning, such as absent chunks
    #[arg(long, global = true)]
    strict: bool,
    /// Threads for reading and prefetching [default: the cores, up to 8]
    #[arg(long, global = true, value_name = "N", value_parser = clap::value_parser!(u16).range(1..))]
    threads: Option<u16>,
    /// Memory for fields and waiting batches; larger fields stream [default: a third of all]
    #[arg(long, global = true, value_name = "SIZE", value_parser = tensormill::front::parse_bytes)]
    memory: Option<u64>,
    /// Keep videos' decoded frames in this folder, for later epochs, other ranks and later runs
    #[arg(long, global = true, value_name = "DIR")]
    frame_cache: Option<PathBuf>,
    /// The most that it may hold [default: 100GB]
    #[arg(long, global = true, value_name = "SIZE", requires = "frame_cache", value_parser = tensormill::front::parse_bytes)]
    frame_cache_size: Option<u64>,
    /// Replace a role or a built-in, such as sampler, statistics, normalize or kv-merge
    #[arg(long, global = true, value_name = "ROLE=FILE.wasm", value_parser = pair::<PathBuf>)]
    component: Vec<(String, PathBuf)>,
    /// Let recipes use the plugins in a folder by their names
    #[arg(long, global = true, value_name = "DIR")]
    plugins: Vec<PathBuf>,
    /// Change a limit on plugins: time, memory, result, log, handles, fuel, file, device, compile-time or compile-memory
    #[arg(long, global = true, value_name = "NAME=VALUE", value_parser = pair::<String>)]
    limit: Vec<(String, String)>,
}

impl HostOptions {
    pub fn limits(&self) -> Result<Limits> {
        let mut limits = Limits::default();
        self.limit.iter().try_for_each(|(name, value)| limits.set(name, value))?;
        Ok(limits)
    }

    pub fn host(&self, terminal: &Arc<Terminal>) -> Result<Host> {
        let limits = self.limits()?;
        let mut host = Host::new().limits(limits).strict(self.strict).observer(terminal.clone());
        if let Some(threads) = self.threads {
            host = host.threads(threads.into());
        }
        host = self.memory.into_iter().fold(host, Host::memory_bytes);
        host = self.frame_cache.iter().fold(host, Host::frame_cache);
        host = self.frame_cache_size.into_iter().fold(host, Host::frame_cache_bytes);
        for folder in &self.plugins {
            host = Plugin::from_folder(folder, &limits)?.into_iter().fold(host, Host::plugin);
        }
        for (role, file) in &self.component {
            host = host.component(role, Plugin::from_file_within(file, &limits)?)?;
        }
        Ok(host)
    }
}

/// A recipe's file, and the flags that override it.
#[derive(Args)]
#[command(next_help_heading = "Recipe")]
pub struct RecipeOptions {
    /// A recipe, as TOML or frozen. The flags below override it
    #[arg(long, value_name = "FILE")]
    pub recipe: Option<PathBuf>,
    /// Take another tool's formulas, and its windows, padding and normalization as defaults
    #[arg(long, value_parser = one_of::<Preset>(Preset::NAMES))]
    pub preset: Option<Preset>,
    /// A field and its frames: state=0, action=0:16, state=-8:1:2, state=-5,0 or action=0:0.5s [default: all but videos, at 0]
    #[arg(long, value_name = "FIELD=OFFSETS", value_parser = window)]
    window: Vec<(String, Offsets)>,
    /// Frames in a second, for windows in seconds [default: the dataset's]
    #[arg(long, value_name = "N")]
    fps: Option<f64>,
    /// The cameras to take, with commas between them, or none [default: all under a preset]
    #[arg(long, visible_alias = "camera", value_name = "NAMES", value_delimiter = ',')]
    cameras: Option<Vec<String>>,
    /// The form of every camera's images, or of one's: a height and width, a fit, a type, a place for channels and a range, as in 168x224,pad,float32,first,0:255
    #[arg(long, value_name = "[FIELD=]FORM", value_parser = for_all_or_one::<ImageSpec>)]
    pub image: Vec<(Option<String>, ImageSpec)>,
    /// fitted, stored, imagenet, or a stats.json or norm_stats.json, for all fields or for one [default: fitted]
    #[arg(long, value_name = "[FIELD=]SOURCE", value_parser = for_all_or_one::<String>)]
    pub statistics: Vec<(Option<String>, String)>,
    /// none, mean-std, min-max, quantile or quantile10, for all fields or for one [default: none]
    #[arg(long, value_name = "[FIELD=]MODE", value_parser = for_all_or_one::<Mode>)]
    pub normalize: Vec<(Option<String>, Mode)>,
    /// Keep float32 fields, or one of them, exact or as float16 [default: exact]
    #[arg(long, value_name = "[FIELD=]exact|float16", value_parser = for_all_or_one::<Residency>)]
    pub resident: Vec<(Option<String>, Residency)>,
    /// What stands in for frames outside the episode [default: none]
    #[arg(long, value_parser = one_of::<Pad>(Pad::NAMES))]
    pad: Option<Pad>,
    /// How far a window may reach before its episode
    #[arg(long, value_name = "N")]
    pad_before: Option<u64>,
    /// How far a window may reach after its episode
    #[arg(long, value_name = "N")]
    pad_after: Option<u64>,
    /// In a mixture, pad a vector with zeros to this width, and add its mask
    #[arg(long, value_name = "FIELD=N", value_parser = pair::<usize>)]
    width: Vec<(String, usize)>,
    /// In a mixture, what stands in for a camera that a source lacks [default: an error]
    #[arg(long, value_parser = one_of::<Absent>(Absent::NAMES))]
    absent_cameras: Option<Absent>,
    /// The samples in a full batch [default: 256]
    #[arg(long, value_name = "N")]
    batch_size: Option<u32>,
    /// Decides the order [default: 0]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// Deliver samples in the dataset's order
    #[arg(long)]
    no_shuffle: bool,
    /// Keep reads local: shuffle blocks of this many frames, and mix a few at a time
    #[arg(long, value_name = "FRAMES", conflicts_with = "no_shuffle")]
    shuffle_block: Option<u64>,
    /// How many blocks are mixed at a time [default: 8]
    #[arg(long, value_name = "N", conflicts_with = "no_shuffle")]
    shuffle_pool: Option<u64>,
    /// Leave out a last batch that is not full
    #[arg(long)]
    drop_last: bool,
    /// The episodes to use, such as 0:20,25, or a split's name
    #[arg(long, value_name = "LIST")]
    episodes: Option<Episodes>,
    /// The fraction of episodes to hold out
    #[arg(long, value_name = "FRACTION")]
    validation: Option<f64>,
    /// Decides which are held out [default: 0]
    #[arg(long, value_name = "N")]
    split_seed: Option<u64>,
    /// The episodes to fit statistics on [default: the training part]
    #[arg(long, value_name = "LIST")]
    pub fit_episodes: Option<Episodes>,
}

impl RecipeOptions {
    /// The recipe of the file, or else `default`, with the flags applied.
    pub fn read(&self, default: Recipe) -> Result<Recipe> {
        self.apply(self.recipe.as_ref().map_or(Ok(default), tensormill::read_recipe)?)
    }

    pub fn apply(&self, mut recipe: Recipe) -> Result<Recipe> {
        recipe.preset = self.preset.or(recipe.preset);
        for (flag, option) in self.overrides(recipe.origin.is_some())? {
            recipe.apply(option).map_err(|UnlistedField(field)| {
                anyhow!(
                    "{flag} names field '{field}', so list the batch's fields, as in --window {field}=OFFSETS"
                )
            })?;
        }
        if let Some(names) = &self.cameras {
            let names = names.iter().map(|name| name.trim());
            recipe = recipe.cameras(names.filter(|name| !["", "none"].contains(name)));
        }
        recipe.widths.extend(self.width.clone());
        recipe.absent_cameras = self.absent_cameras.or(recipe.absent_cameras);
        recipe.fps = self.fps.or(recipe.fps);
        recipe.shuffle_block = self.shuffle_block.or(recipe.shuffle_block);
        recipe.shuffle_pool = self.shuffle_pool.or(recipe.shuffle_pool);
        recipe.pad_before = self.pad_before.or(recipe.pad_before);
        recipe.pad_after = self.pad_after.or(recipe.pad_after);
        recipe.batch_size = self.batch_size.unwrap_or(recipe.batch_size);
        recipe.seed = self.seed.unwrap_or(recipe.seed);
        recipe.shuffle &= !self.no_shuffle;
        recipe.drop_last |= self.drop_last;
        recipe.episodes = self.episodes.clone().or(recipe.episodes);
        recipe.validation = self.validation.unwrap_or(recipe.validation);
        recipe.split_seed = self.split_seed.unwrap_or(recipe.split_seed);
        recipe.fit_episodes = self.fit_episodes.clone().or(recipe.fit_episodes);
        Ok(recipe)
    }

    /// The flags that do more than replace one value, each with its name.
    fn overrides(&self, has_file: bool) -> Result<Vec<(&'static str, Override)>> {
        let mut all = Vec::new();
        for (at, (field, offsets)) in self.window.iter().cloned().enumerate() {
            let is_repeated = self.window[..at].iter().any(|(earlier, _)| *earlier == field);
            ensure!(!is_repeated, "field '{field}' has more than one --window");
            all.push(("--window", Override::Window(field, offsets)));
        }
        for (field, mode) in self.normalize.iter().cloned() {
            all.push(("--normalize", Override::Normalize(field, Some(mode))));
        }
        for (field, residency) in self.resident.iter().cloned() {
            all.push(("--resident", Override::Resident(field, Some(residency))));
        }
        for (at, (field, image)) in self.image.iter().cloned().enumerate() {
            let earlier = self.image[..at].iter().rev().filter(|(other, _)| *other == field);
            let image = earlier.fold(image, |image, (_, earlier)| image.or(earlier));
            all.push(("--image", Override::Image(field, Some(image))));
        }
        for (field, mut source) in self.statistics.iter().cloned() {
            // A path in a recipe is relative to its file, and one in a flag is not.
            if source.ends_with(".json") && has_file {
                source = std::path::absolute(source)?.display().to_string();
            }
            all.push(("--statistics", Override::Statistics(field, Some(source))));
        }
        all.extend(self.pad.map(|pad| ("--pad", Override::Pad(Some(pad)))));
        Ok(all)
    }
}

/// Reads `NAME=VALUE`.
pub fn pair<T: FromStr<Err: ToString>>(text: &str) -> Result<(String, T), String> {
    let (name, value) = text.split_once('=').ok_or("it lacks the '='")?;
    Ok((name.trim().into(), value.parse().map_err(|error: T::Err| error.to_string())?))
}

/// Reads one of `names`, which help and completions list.
pub fn one_of<T>(names: &'static [&'static str]) -> impl TypedValueParser<Value = T>
where
    T: FromStr<Err = tensormill::Error> + Clone + Send + Sync + 'static,
{
    PossibleValuesParser::new(names).try_map(|name| name.parse())
}

/// A field's name may hold a '=', and offsets cannot.
fn window(text: &str) -> Result<(String, Offsets), String> {
    let (field, offsets) = text.rsplit_once('=').ok_or("it lacks the '='")?;
    Ok((field.trim().into(), offsets.parse::<Offsets>().map_err(|error| error.to_string())?))
}

/// Reads `VALUE` or `FIELD=VALUE`.
fn for_all_or_one<T: FromStr>(text: &str) -> Result<(Option<String>, T), T::Err> {
    let (field, value) =
        text.rsplit_once('=').map_or((None, text), |(field, value)| (Some(field.into()), value));
    Ok((field, value.parse()?))
}
