//! The encodings of a column's chunks, laid over one another as one tree.

use std::collections::BTreeMap;

use arrow::datatypes::DataType;
use fletch_codec::layout::{
    Body, Head, Ints, Listed, Map, Mask, MaskForm, Node, Strings, StringsForm, Table, Values,
};
use fletch_tables::children;
use fletch_tables::messages::visible;
use serde::Serialize;

/// One part of a column, such as a dictionary's codes.
#[derive(Default, Serialize)]
pub(super) struct Tree {
    #[serde(skip_serializing_if = "String::is_empty")]
    part: String,
    /// How many row groups have the part in each encoding.
    encodings: BTreeMap<String, usize>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    parts: Vec<Tree>,
}

impl Tree {
    pub(super) fn add(&mut self, node: &Node, data_type: &DataType) {
        let fields = children(data_type);
        match &node.body {
            Body::Null => self.note("constant"),
            Body::Boolean(mask) => self.mask(mask),
            Body::Fixed(limbs) if limbs.len() == 1 => self.values(&limbs[0]),
            Body::Fixed(limbs) => {
                self.note("limbs");
                for (limb, values) in limbs.iter().enumerate() {
                    self.part(&format!("limb {limb}")).values(values);
                }
            }
            Body::Strings(strings) => self.strings(strings),
            Body::List(lengths, items) => {
                self.note("list");
                self.part("lengths").ints(&lengths.ints);
                self.part("items").add(items, fields[0].data_type());
            }
            Body::Children(items) if matches!(data_type, DataType::FixedSizeList(..)) => {
                self.note("list");
                self.part("items").add(&items[0], fields[0].data_type());
            }
            Body::Children(nodes) => {
                self.note("struct");
                self.fields(nodes.iter(), data_type);
            }
            Body::Dictionary(keys, table) => self.dictionary(keys, table),
            Body::Union(ids, variants) => {
                self.note("union");
                self.part("type ids").ints(ids);
                self.fields(variants.iter().map(|(_, node)| node), data_type);
            }
            Body::RunEnds(starts, _, values) => {
                self.note("runs");
                self.part("starts").mask(starts);
                self.part("values").add(values, fields[1].data_type());
            }
        }
        if !matches!(node.validity.form, MaskForm::All) {
            self.part("nulls").mask(&node.validity);
        }
    }

    /// Adds the row groups of another file.
    pub(super) fn merge(&mut self, other: Self) {
        for (encoding, uses) in other.encodings {
            *self.encodings.entry(encoding).or_default() += uses;
        }
        for part in other.parts {
            self.part(&part.part.clone()).merge(part);
        }
    }

    fn fields<'a>(&mut self, nodes: impl Iterator<Item = &'a Node>, data_type: &DataType) {
        for (node, field) in nodes.zip(children(data_type)) {
            self.part(&format!(".{}", field.name())).add(node, field.data_type());
        }
    }

    fn values(&mut self, values: &Values) {
        let name = match &values.map {
            Map::None | Map::Ordered => return self.ints(&values.ints),
            Map::Dictionary(table) => return self.dictionary(&values.ints, table),
            Map::Alp(_) => "alp",
            Map::AlpRd(_) => "alp-rd",
            Map::Quantized(_) => "quantized",
        };
        self.note(name);
        self.part("integers").ints(&values.ints);
        if values.patches.is_some() {
            self.part("exceptions").note("patches");
        }
    }

    fn strings(&mut self, strings: &Strings) {
        match &strings.form {
            StringsForm::Plain { lengths, bytes } => {
                self.note(bytes.name());
                self.part("lengths").ints(&lengths.ints);
            }
            StringsForm::Dictionary { table, codes } => self.dictionary(codes, table),
            StringsForm::OnPair { table, lengths, codes } => {
                self.note("onpair");
                self.part("codes").note(codes.name());
                self.part("lengths").ints(&lengths.ints);
                self.part("tokens").table(table);
            }
            StringsForm::Joined { head, rest } => {
                self.head(head);
                if rest.starts.total > 0 {
                    self.part("rest").strings(rest);
                }
            }
        }
    }

    fn head(&mut self, head: &Head) {
        match head {
            Head::Prefixes(shared) => {
                self.note("prefixes");
                self.part("shared").ints(shared);
            }
            Head::Template(template) => {
                self.note("template");
                for (number, field) in (1..).zip(&template.fields) {
                    self.part(&format!("number {number}")).ints(&field.ints);
                }
            }
        }
    }

    fn dictionary(&mut self, codes: &Ints, entries: &Table) {
        self.note("dictionary");
        self.part("codes").ints(codes);
        self.part("entries").table(entries);
    }

    fn table(&mut self, table: &Table) {
        self.add(table.chunk().node(), table.chunk().data_type());
    }

    fn ints(&mut self, ints: &Ints) {
        let Some(guess) = &ints.guess else { return self.spread(ints) };
        match guess.rule.base() {
            Some(base) => {
                self.note(format!("{} of {}", guess.rule.name(), visible(base.column_name())))
            }
            None => self.note(guess.rule.name()),
        }
        self.part("corrections").spread(ints);
    }

    fn spread(&mut self, ints: &Ints) {
        let Some(spread) = &ints.spread else { return self.note(ints.stream.name()) };
        self.note(if spread.fill.is_some() { "sparse" } else { "runs" });
        self.part("values").note(ints.stream.name());
    }

    fn mask(&mut self, mask: &Mask) {
        self.note(match &mask.form {
            MaskForm::None | MaskForm::All => "constant",
            MaskForm::Bitmap(_) => "plain",
            MaskForm::Gaps(gaps) if gaps.listed == Listed::Flips => "runs",
            MaskForm::Gaps(_) => "sparse",
        });
    }

    fn note(&mut self, encoding: impl Into<String>) {
        *self.encodings.entry(encoding.into()).or_default() += 1;
    }

    fn part(&mut self, name: &str) -> &mut Self {
        let index = self.parts.iter().position(|part| part.part == name).unwrap_or_else(|| {
            self.parts.push(Self { part: name.to_owned(), ..Self::default() });
            self.parts.len() - 1
        });
        &mut self.parts[index]
    }

    pub(super) fn lines(&self) -> Vec<String> {
        self.lines_within(self.encodings.values().sum())
    }

    /// An encoding that only some of the `row_groups` use is shown with their number.
    fn lines_within(&self, row_groups: usize) -> Vec<String> {
        let mut encodings: Vec<_> = self.encodings.iter().collect();
        encodings.sort_by_key(|&(_, &uses)| std::cmp::Reverse(uses));
        let names = encodings.into_iter().map(|(name, &uses)| match uses == row_groups {
            true => name.clone(),
            false => format!("{name} ×{uses}"),
        });
        let mut lines = vec![names.collect::<Vec<_>>().join(", ")];
        for (index, part) in self.parts.iter().enumerate() {
            let (branch, trunk) =
                if index + 1 < self.parts.len() { ('├', '│') } else { ('└', ' ') };
            let mut part_lines = part.lines_within(row_groups).into_iter();
            lines.extend(
                part_lines.next().map(|line| format!("{branch} {}: {line}", visible(&part.part))),
            );
            lines.extend(part_lines.map(|line| format!("{trunk} {line}")));
        }
        lines
    }
}
