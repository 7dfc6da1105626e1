//! What each architecture and template costs.

use std::io::{self, Write};

use serde_json::{Value, json};

use super::document::{Block, Document};
use super::escape;
use super::table::Table;
use crate::device_code::cut::{Effect, Harm};
use crate::device_code::sizes::ArchSize;
use crate::gpu::Target;

use crate::prose::{self, count, size};

pub(crate) struct Sizes<'a> {
    /// Of all the files on disk that were named or found.
    pub total_bytes: u64,
    pub archs: Vec<ArchSize>,
    /// The largest first.
    pub templates: Vec<(&'a str, u64)>,
    pub cut: Option<Cut>,
}

pub(crate) struct Cut {
    pub dropped: Vec<Target>,
    pub effects: Vec<Effect>,
}

impl Sizes<'_> {
    fn device_bytes(&self) -> u64 {
        self.archs.iter().map(|arch| arch.shipped_bytes).sum()
    }

    fn saved_by(&self, cut: &Cut) -> u64 {
        let dropped =
            self.archs.iter().filter(|it| it.target.is_some_and(|it| cut.dropped.contains(&it)));
        dropped.map(|arch| arch.shipped_bytes).sum::<u64>().min(self.total_bytes)
    }

    fn share(&self, bytes: u64) -> String {
        format!("{:.1}%", 100.0 * bytes as f64 / self.total_bytes.max(1) as f64)
    }

    /// `most` is the number of templates to show.
    pub fn document(&self, most: usize) -> Document {
        let mut document = Document::default();
        let device = self.device_bytes();
        document.section([Block::Paragraph(format!(
            "{} as shipped, of which the architectures below cost {} ({}).",
            size(self.total_bytes),
            size(device),
            self.share(device)
        ))]);
        document.section([Block::Table(self.architectures())]);
        document.section(self.largest_templates(most));
        if let Some(cut) = &self.cut {
            document.section(self.outcome_of(cut));
        }
        document
    }

    /// The last column is there only if the package compresses something.
    fn architectures(&self) -> Table {
        let is_packed = self.archs.iter().any(|arch| arch.shipped_bytes != arch.stored_bytes);
        let columns = if is_packed { 4 } else { 3 };
        let mut table =
            Table::of_figures(&["Architecture", "As shipped", "Share", "Unpacked"][..columns]);
        for arch in &self.archs {
            let bytes = arch.shipped_bytes;
            table.push(
                &[arch.label(), size(bytes), self.share(bytes), size(arch.stored_bytes)][..columns],
            );
        }
        table
    }

    fn largest_templates(&self, most: usize) -> Vec<Block> {
        let (shown, hidden) = self.templates.split_at(most.min(self.templates.len()));
        let mut table = Table::of_figures(&["Template", "As shipped", "Share"]);
        for &(name, bytes) in shown {
            table.push([name.into(), size(bytes), self.share(bytes)]);
        }
        let mut blocks = vec![Block::Table(table)];
        if !hidden.is_empty() {
            let bytes = hidden.iter().map(|(_, bytes)| bytes).sum();
            let text = format!(
                "and {}, with {} in all",
                count(hidden.len(), "smaller template"),
                size(bytes)
            );
            blocks.push(Block::More { text, hint: "--top shows more" });
        }
        blocks
    }

    /// What a cut saves, and then what it does to GPUs.
    fn outcome_of(&self, cut: &Cut) -> [Block; 2] {
        let saved = self.saved_by(cut);
        let saving = format!(
            "Dropping {} saves about {} ({}), and leaves {}.",
            prose::list(&cut.dropped),
            size(saved),
            self.share(saved),
            size(self.total_bytes - saved)
        );
        let mut effects: Vec<String> = cut.effects.iter().map(|it| it.described() + ".").collect();
        if effects.is_empty() {
            effects.push("No GPU would be lost, and none would fall to JIT.".into());
        }
        [Block::Paragraph(saving), Block::Bullets(effects)]
    }
}
/// The fields are an interface: add, never rename.
pub(crate) fn write_json(sizes: &Sizes, out: &mut dyn Write) -> io::Result<()> {
    let archs = sizes.archs.iter().map(|it| json!({"arch": it.label(), "bytes": it.shipped_bytes, "stored_bytes": it.stored_bytes}));
    let templates =
        sizes.templates.iter().map(|(name, bytes)| json!({"template": name, "bytes": bytes}));
    let report = json!({
        "version": 1,
        "bytes": sizes.total_bytes,
        "architectures": archs.collect::<Value>(),
        "templates": templates.collect::<Value>(),
        "without": sizes.cut.as_ref().map(|cut| cut_json(sizes, cut)),
    });
    escape::write_json(&report, out)
}

fn cut_json(sizes: &Sizes, cut: &Cut) -> Value {
    let mut lost = Vec::new();
    let mut jit = Vec::new();
    for Effect { gpus, harm, kernels } in &cut.effects {
        for gpu in gpus {
            let sm = gpu.device.to_string();
            let mut entry = json!({"gpu": gpu.to_string(), "sm": sm, "kernels": kernels});
            if let Harm::Jit(driver) = harm {
                entry["driver"] = json!(driver.map(|driver| driver.short()));
                jit.push(entry);
            } else {
                entry["whole"] = json!(*harm == Harm::Lost);
                lost.push(entry);
            }
        }
    }
    let archs = Vec::from_iter(cut.dropped.iter().map(Target::to_string));
    json!({"archs": archs, "saved_bytes": sizes.saved_by(cut), "lost": lost, "jit": jit})
}
