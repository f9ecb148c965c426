//! The releases that a file can be written for, and the features that each of them reads.

use std::fmt;
use std::str::FromStr;

use crate::feature::{Feature, Features};
use crate::{Error, Result};

/// A release of Fletch, for [`WriteOptions::with_readable_by`](crate::WriteOptions::with_readable_by).
///
/// ```
/// assert_eq!("0.1".parse::<fletch_codec::Release>()?, fletch_codec::Release::V0_1);
/// # Ok::<(), fletch_codec::Error>(())
/// ```
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Release {
    /// Release 0.1, which reads version 1 of the format and no feature.
    V0_1,
    /// Release 0.2, which also reads bricks, prefixes, references, repeats, templates, tiers and tiny
    /// chunks.
    V0_2,
}

impl Release {
    fn features(self) -> &'static [Feature] {
        use Feature::*;
        match self {
            Self::V0_1 => &[],
            Self::V0_2 => &[Bricks, Prefixes, References, Repeats, Templates, Tiers, Tiny],
        }
    }

    /// Fails unless it reads all of these features.
    pub(super) fn check(self, needed: &Features) -> Result<()> {
        match needed.iter().find(|feature| !self.features().contains(feature)) {
            Some(feature) => Err(Error::invalid(format_args!(
                "it needs {:?}, which release {self} cannot read",
                feature.name()
            ))),
            None => Ok(()),
        }
    }
}

impl fmt::Display for Release {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::V0_1 => "0.1",
            Self::V0_2 => "0.2",
        })
    }
}

impl FromStr for Release {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match name {
            "0.1" | "0.1.0" => Ok(Self::V0_1),
            "0.2" | "0.2.0" => Ok(Self::V0_2),
            _ => Err(Error::invalid(format_args!(
                "unknown release {name:?}; choose from 0.1 and 0.2"
            ))),
        }
    }
}

#[cfg(test)]
mod tests {
    use arrow_schema::{DataType, Field, Schema};

    use super::*;
    use crate::Footer;
    use crate::file::footer_builder::FooterBuilder;

    #[test]
    fn a_footer_names_the_features_of_each_column() {
        let fields = ["old", "new"].map(|name| Field::new(name, DataType::Int32, true));
        let mut builder = FooterBuilder::new(2);
        builder.columns[1].features.extend(["runs", "offsets"]);
        let tail = builder.finish(&Schema::new(fields.to_vec()), 128).unwrap();
        let size = 128 + tail.len() as u64;
        let footer = Footer::from_tail("", tail.into(), size).unwrap();
        assert!(footer.unknown_features(0).unwrap().is_empty());
        assert_eq!(footer.unknown_features(1).unwrap(), ["offsets", "runs"]);
    }

    #[test]
    fn only_later_releases_read_features() {
        Release::V0_1.check(&Features::new()).unwrap();
        let error = Release::V0_1.check(&[Feature::Tiers].into()).unwrap_err();
        assert_eq!(error.to_string(), "it needs \"tiers\", which release 0.1 cannot read");
        Release::V0_2.check(&[Feature::Tiers, Feature::Bricks].into()).unwrap();
    }
}
