//! Datasets, stored or in memory.

use std::collections::BTreeMap;
use std::path::PathBuf;

use pyo3::prelude::*;
use tensormill::{
    Download, Error, Field, Observer, Result, Source, StatisticsFormat, StatisticsOptions, Tensor,
};

use crate::arrays::{Column, out_of_memory, tensor_of};
use crate::calls::{self, Interpreter};
use crate::errors::OrRaise;
use crate::frozen::Frozen;
use crate::host::Host;
use crate::recipe::{Recipe, from_json, to_json};

/// A field is read in pieces of about this size, between which Ctrl-C is heard.
const PIECE_BYTES: u64 = 16 << 20;

/// A source's weight, name and robot.
type SourceOptions = (Option<f64>, Option<String>, Option<String>);
type StoredFields = BTreeMap<String, BTreeMap<String, Vec<f64>>>;

#[pyclass(frozen, module = "tensormill._native")]
pub struct Dataset(pub tensormill::Dataset);

#[pymethods]
impl Dataset {
    #[staticmethod]
    fn open(
        py: Python<'_>,
        path: PathBuf,
        pins: Vec<Option<String>>,
        host: &Host,
    ) -> PyResult<Self> {
        calls::without_gil(py, || host.0.open_pinned(&path, &pins)).map(Self)
    }

    /// What `open` needs in another process for the same versions of each source's files.
    fn pins(&self) -> Vec<Option<String>> {
        let datasets = self.0.sources().iter().map(|it| &it.dataset).chain([&self.0]);
        datasets.map(|it| it.metadata().storage.pin.clone()).collect()
    }

    /// One of its episodes that another view of the same recording has too.
    fn common_episode(&self, other: &Self) -> Option<u64> {
        let all = |it: &Self| Vec::from_iter(0..it.0.episode_ends().len() as u64);
        self.0.common_episode(&all(self), &other.0, &all(other))
    }

    #[staticmethod]
    fn from_arrays(
        arrays: BTreeMap<String, Bound<'_, PyAny>>,
        episode_ends: Option<Vec<u64>>,
    ) -> PyResult<Self> {
        let tensors = arrays.iter().map(|(name, array)| Ok((name, tensor_of(name, array)?)));
        let tensors = tensors.collect::<PyResult<Vec<_>>>()?;
        let dataset = tensormill::Dataset::from_tensors(tensors, episode_ends).or_raise()?;
        // Unlike a store's, each of these fields was asked for, so a fault in any is an error.
        dataset.select(arrays.keys().map(String::as_str)).map(Self).or_raise()
    }

    #[staticmethod]
    fn demo() -> PyResult<Self> {
        tensormill::demo_dataset().map(Self).or_raise()
    }

    #[staticmethod]
    fn mix(sources: Vec<(PyRef<'_, Self>, SourceOptions)>) -> PyResult<Self> {
        let source = |(dataset, options): (PyRef<'_, Self>, _)| {
            let mut source = Source::new(dataset.0.clone());
            (source.weight, source.name, source.robot) = options;
            source
        };
        tensormill::Dataset::mix("the mixture", sources.into_iter().map(source).collect())
            .map(Self)
            .or_raise()
    }

    fn sources(&self) -> Vec<(Self, SourceOptions)> {
        let sources = self.0.sources().iter().cloned();
        sources.map(|it| (Self(it.dataset), (it.weight, it.name, it.robot))).collect()
    }

    fn edited(&self, py: Python<'_>, edits: &str) -> PyResult<Self> {
        let edits: Vec<_> = from_json(edits)?;
        calls::without_gil(py, || self.0.edited(&edits)).map(Self)
    }

    fn save(&self, py: Python<'_>, folder: PathBuf, options: &str, host: &Host) -> PyResult<()> {
        let options = from_json(options)?;
        calls::without_gil(py, || {
            calls::showing_progress(|| host.0.save(&self.0, &folder, &options))
        })
    }

    fn frames(&self) -> u64 {
        self.0.frames()
    }

    fn episode_ends(&self) -> Vec<u64> {
        self.0.episode_ends()
    }

    fn schema(&self) -> PyResult<String> {
        to_json(&Vec::from_iter(self.0.fields().map(Field::schema)))
    }

    fn metadata(&self) -> PyResult<String> {
        to_json(self.0.metadata())
    }

    fn stored_statistics(&self, py: Python<'_>) -> PyResult<Option<StoredFields>> {
        Ok(calls::without_gil(py, || self.0.stored_statistics())?.map(|stored| stored.fields))
    }

    fn check(&self, py: Python<'_>, host: &Host) -> PyResult<String> {
        to_json(&calls::without_gil(py, || host.0.check(&self.0))?.findings)
    }

    /// Each stored measure of a field that is wrong, with the reason. Statistics cannot be
    /// checked if some episodes are missing.
    fn wrong_measures(
        &self,
        py: Python<'_>,
        field: &str,
        host: &Host,
    ) -> PyResult<Option<BTreeMap<String, String>>> {
        if !self.0.metadata().damaged.is_empty() {
            return Ok(None);
        }
        let findings = calls::without_gil(py, || host.0.wrong_measures(&self.0, field))?;
        Ok(Some(findings.into_iter().filter_map(|it| Some((it.measure?, it.message))).collect()))
    }

    fn lerobot_entry(
        &self,
        py: Python<'_>,
        field: &str,
        episodes: &str,
        host: &Host,
    ) -> PyResult<String> {
        let mut options = StatisticsOptions::new();
        options.episodes = from_json(episodes)?;
        to_json(&calls::without_gil(py, || host.0.lerobot_entry(&self.0, field, &options))?)
    }

    fn export_statistics(
        &self,
        py: Python<'_>,
        path: PathBuf,
        format: Option<&str>,
        recipe: &Recipe,
        frozen: Option<&Frozen>,
        host: &Host,
    ) -> PyResult<()> {
        let by_name = StatisticsFormat::of_file(&path.to_string_lossy());
        let format = format.map_or(Ok(by_name), str::parse).or_raise()?;
        calls::without_gil(py, || match frozen {
            Some(frozen) => host.0.export_frozen_statistics(&self.0, &frozen.inner, format, &path),
            None => host.0.export_statistics(&self.0, &recipe.0, format, &path),
        })
    }

    fn read<'py>(&self, py: Python<'py>, name: &str, host: &Host) -> PyResult<Bound<'py, PyAny>> {
        let field = self.0.field(name).or_raise()?;
        let column = Column::new(py, name, field.dtype())?;
        let tensor = calls::without_gil(py, || {
            // A field of another length than the dataset's can still be read by itself.
            self.0.select([name]).map_or(Ok(()), |alone| host.0.survey_fields(&alone))?;
            read_in_pieces(field)
        });
        column.array(py, tensor?)
    }

    fn statistics(
        &self,
        py: Python<'_>,
        field: &str,
        quantiles: Vec<f64>,
        episodes: &str,
        mask: Option<String>,
        host: &Host,
    ) -> PyResult<String> {
        let mut options = StatisticsOptions::new().quantiles(quantiles);
        (options.episodes, options.mask) = (from_json(episodes)?, mask);
        to_json(&calls::without_gil(py, || host.0.statistics(&self.0, field, &options))?)
    }
}

fn read_in_pieces(field: &Field) -> Result<Tensor> {
    let (frames, total) = (field.frames(), field.total_bytes());
    if total <= PIECE_BYTES {
        return field.read_all();
    }
    let mut bytes = Vec::new();
    bytes.try_reserve_exact(total as usize).map_err(|_| out_of_memory(total))?;
    let piece = PIECE_BYTES.div_ceil(field.frame_bytes() as u64);
    let piece = piece.next_multiple_of(field.reader().chunk_frames().clamp(1, frames));
    for start in (0..frames).step_by(piece as usize) {
        if Interpreter.is_cancelled() {
            return Err(Error::Cancelled);
        }
        bytes.extend_from_slice(field.read(start..frames.min(start + piece))?.bytes());
    }
    Tensor::from_bytes(field.dtype(), field.schema().frames_shape(frames as usize), bytes)
}

#[pyfunction]
pub fn correct_statistics(
    py: Python<'_>,
    folder: PathBuf,
    host: &Host,
) -> PyResult<Option<PathBuf>> {
    Ok(calls::without_gil(py, || host.0.correct_statistics(&folder))?.backup)
}

#[pyfunction]
pub fn fetch_pusht(
    py: Python<'_>,
    folder: PathBuf,
    url: Option<&str>,
    sha256: Option<&str>,
    host: &Host,
) -> PyResult<PathBuf> {
    let download = url.into_iter().fold(Download::pusht(), Download::url);
    let download = sha256.into_iter().fold(download, Download::sha256);
    calls::without_gil(py, || download.fetch(&folder, &host.0))
}
