//! Which file becomes which, settled before anything is written.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use fletch_tables::messages::warn;
use fletch_tables::{CsvOptions, Format, Session, TableFile, files_named_in, is_stream};

use super::Convert;
use crate::failure::usage;

/// Those that a warning names, of the outputs that have no source.
const LISTED_ORPHANS: usize = 10;

pub(super) struct Step {
    pub(super) source: TableFile,
    pub(super) target: TableFile,
    /// Whether the target is there, and is to stay as it is.
    pub(super) is_done: bool,
}

fn is_url(path: &Path) -> bool {
    path.to_string_lossy().contains("://")
}

impl Convert {
    /// The format of the files in an output folder.
    pub(super) fn folder_format(&self) -> Format {
        let parquet = self.writing.parquet.map(|_| Format::Parquet);
        self.to.or(Format::of(&self.output)).or(parquet).unwrap_or(Format::Fletch)
    }

    /// Also says whether OUT is a folder.
    pub(super) fn plan(&self, session: &Session) -> Result<(Vec<Step>, bool)> {
        let sources = self.sources(session)?;
        let is_folder = sources.iter().any(|(_, below)| below.is_some())
            || self.output.is_dir()
            || self.output.to_string_lossy().ends_with(std::path::is_separator);
        let mut steps = Vec::new();
        for (source, below) in sources {
            let target = match is_folder {
                true => self.target_in_folder(&source, below)?,
                false => self.single_target()?,
            };
            steps.push(Step { source, target, is_done: false });
        }
        self.check_flags(&steps)?;
        let in_place = self.input == self.output
            || self
                .input
                .canonicalize()
                .is_ok_and(|own| self.output.canonicalize().ok() == Some(own));
        if in_place && self.skip_existing {
            // What an earlier run has written is no source.
            steps.retain(|step| step.source.format != step.target.format);
        }

        let outputs = self.outputs(session, is_folder)?;
        let mut origins = HashMap::new();
        for Step { source, target, is_done } in &mut steps {
            if let Some(other) = origins.insert(target.path.clone(), source.name.clone()) {
                bail!("both {other} and {source} would become {target}");
            }
            let exists = outputs.contains(&target.path)
                || (target.path.exists() && !is_stream(&target.path));
            *is_done = exists && self.skip_existing;
            ensure!(
                self.force || *is_done || !exists,
                "{target} exists. --force replaces it, and --skip-existing keeps it"
            );
        }
        if self.skip_existing && is_folder && !in_place && !self.input.is_file() {
            self.warn_of_orphans(&outputs, &steps);
        }
        Ok((steps, is_folder))
    }

    /// Each with its path below IN, if that is a folder.
    fn sources(&self, session: &Session) -> Result<Vec<(TableFile, Option<PathBuf>)>> {
        let name = self.input.to_string_lossy();
        let sources = if is_url(&self.input) {
            let files = session.files_at(&name)?.into_iter();
            Vec::from_iter(
                files.map(|it| (it.file, (!it.below.is_empty()).then(|| it.below.into()))),
            )
        } else if self.input.is_dir() {
            let files = files_named_in(&self.input, Some(&self.output), self.from.format)?;
            let below =
                |file: &TableFile| file.path.strip_prefix(&self.input).ok().map(Path::to_owned);
            files.iter().map(|file| (file.clone(), below(file))).collect()
        } else if self.input.extension().is_none() && !self.input.exists() {
            bail!("{name}: there is no such file or folder")
        } else {
            vec![(self.from.file(&self.input)?, None)]
        };
        ensure!(
            !sources.is_empty(),
            "{name}: the folder has no files of a known format; --from names one"
        );
        Ok(sources)
    }

    fn single_target(&self) -> Result<TableFile> {
        let known = TableFile::new(self.output.clone());
        match (known, self.to) {
            (Ok(file), Some(format)) if Format::of(&file.path).is_some_and(|own| own != format) => {
                Err(usage("--to disagrees with the extension of OUT"))
            }
            (_, Some(format)) => Ok(TableFile::with_format(self.output.clone(), format)),
            (known, None) => known.map_err(|cause| usage(cause.context(self.output.display()))),
        }
    }

    fn target_in_folder(&self, source: &TableFile, below: Option<PathBuf>) -> Result<TableFile> {
        let below = below.or_else(|| source.path.file_name().map(PathBuf::from));
        let path = self.output.join(below.context("IN has no name")?);
        let format = self.folder_format();
        // In a name such as `part.0001`, what follows the dot tells files apart.
        let path = match Format::of(&path) {
            Some(_) => path.with_extension(format.extension()),
            None => path.with_added_extension(format.extension()),
        };
        Ok(TableFile::with_format(path, format))
    }

    fn check_flags(&self, steps: &[Step]) -> Result<()> {
        self.writing.check(Some(steps[0].target.format))?;
        if self.csv != CsvOptions::default()
            && !steps.iter().any(|step| step.source.format.is_csv())
        {
            return Err(usage(
                "the flags for reading CSV apply only when IN is CSV. For OUT, there are \
                 --output-separator and --no-output-header",
            ));
        }
        Ok(())
    }

    /// The files that OUT has, where it takes a listing to know of them.
    fn outputs(&self, session: &Session, is_folder: bool) -> Result<BTreeSet<PathBuf>> {
        if is_url(&self.output) && !self.force {
            let slash = if is_folder { self.output.join("") } else { self.output.clone() };
            let files = session.files_at(&slash.to_string_lossy())?;
            Ok(files.into_iter().map(|found| found.file.path).collect())
        } else if self.skip_existing && self.output.is_dir() {
            let files = files_named_in(&self.output, Some(&self.input), None)?;
            Ok(files.into_iter().map(|file| file.path).collect())
        } else {
            Ok(BTreeSet::new())
        }
    }

    /// A source that was deleted or compacted since an earlier run leaves its old rows in OUT.
    fn warn_of_orphans(&self, outputs: &BTreeSet<PathBuf>, steps: &[Step]) {
        let targets: HashSet<_> = steps.iter().map(|step| &step.target.path).collect();
        let is_orphan = |path: &&PathBuf| {
            Format::of(path) == Some(self.folder_format()) && !targets.contains(path)
        };
        let mut orphans = outputs.iter().filter(is_orphan);
        let input = self.input.display();
        for path in orphans.by_ref().take(LISTED_ORPHANS) {
            warn!(
                "{}: its source is not in {input}, and its rows may be out of date",
                path.display()
            );
        }
        if let more @ 1.. = orphans.count() {
            warn!("{}: {more} more files have no source in {input}", self.output.display());
        }
    }
}
