//! What each architecture and template costs, as text, Markdown and JSON.

use std::io::{self, Write};

use serde_json::{Value, json};

use super::escape::{self, code, sentence};
use super::table::{self, Align, Table};
use super::terminal;
use crate::device_code::cut::{Effect, Harm};
use crate::device_code::sizes::ArchSize;
use crate::gpu::Target;
use crate::names::readable::shorten_apart;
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

const ARCH_TITLES: [&str; 4] = ["Architecture", "As shipped", "Share", "Unpacked"];
const TEMPLATE_TITLES: [&str; 3] = ["Template", "As shipped", "Share"];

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

    fn headline(&self) -> String {
        let device = self.device_bytes();
        let (total, share) = (size(self.total_bytes), self.share(device));
        format!(
            "{total} as shipped, of which the architectures below cost {} ({share}).",
            size(device)
        )
    }

    /// The last column is there only if the package compresses something.
    fn arch_rows(&self) -> (&[&str], Vec<Vec<String>>) {
        let is_packed = self.archs.iter().any(|arch| arch.shipped_bytes != arch.stored_bytes);
        let titles = &ARCH_TITLES[..ARCH_TITLES.len() - usize::from(!is_packed)];
        let row = |arch: &ArchSize| {
            let bytes = arch.shipped_bytes;
            [arch.label(), size(bytes), self.share(bytes), size(arch.stored_bytes)][..titles.len()]
                .to_vec()
        };
        (titles, self.archs.iter().map(row).collect())
    }

    fn template_rows(&self, most: usize) -> Vec<Vec<String>> {
        let row = |&(name, bytes): &(&str, u64)| vec![name.into(), size(bytes), self.share(bytes)];
        self.templates.iter().take(most).map(row).collect()
    }

    fn hidden_templates(&self, most: usize) -> Option<String> {
        let hidden = self.templates.get(most..).filter(|hidden| !hidden.is_empty())?;
        let bytes = hidden.iter().map(|(_, bytes)| bytes).sum();
        Some(format!(
            "and {}, with {} in all",
            count(hidden.len(), "smaller template"),
            size(bytes)
        ))
    }

    /// What it saves, and then what it does to GPUs.
    fn cut_lines(&self, cut: &Cut) -> (String, Vec<String>) {
        let (saved, dropped) = (self.saved_by(cut), prose::list(&cut.dropped));
        let (share, rest) = (self.share(saved), size(self.total_bytes - saved));
        let mut effects: Vec<String> = cut.effects.iter().map(|it| it.described() + ".").collect();
        if effects.is_empty() {
            effects.push("No GPU would be lost, and none would fall to JIT.".into());
        }
        (
            format!("Dropping {dropped} saves about {} ({share}), and leaves {rest}.", size(saved)),
            effects,
        )
    }
}

/// `most` is the number of templates to show.
pub(crate) fn write_text(sizes: &Sizes, most: usize, out: &mut dyn Write) -> io::Result<()> {
    terminal::write("", &sizes.headline(), out)?;
    for (titles, rows) in [sizes.arch_rows(), (&TEMPLATE_TITLES, sizes.template_rows(most))] {
        let aligns = [Align::Left].into_iter().chain(std::iter::repeat(Align::Right));
        let mut table = Table::new(titles.iter().zip(aligns));
        rows.iter().for_each(|row| table.push(row));
        writeln!(out)?;
        table.write(out)?;
    }
    if let Some(line) = sizes.hidden_templates(most) {
        writeln!(out, "{line}; --top shows more")?;
    }
    let Some((saving, effects)) = sizes.cut.as_ref().map(|cut| sizes.cut_lines(cut)) else {
        return Ok(());
    };
    writeln!(out)?;
    terminal::write("", &saving, out)?;
    effects.iter().try_for_each(|line| terminal::write("- ", line, out))
}

pub(crate) fn write_markdown(sizes: &Sizes, most: usize, out: &mut dyn Write) -> io::Result<()> {
    writeln!(out, "{}", sizes.headline())?;
    for (titles, mut rows) in [sizes.arch_rows(), (&TEMPLATE_TITLES, sizes.template_rows(most))] {
        let names = shorten_apart(&Vec::from_iter(rows.iter().map(|row| &row[0])), 120);
        rows.iter_mut().zip(names).for_each(|(row, name)| row[0] = code(&name));
        write!(
            out,
            "\n{}",
            table::markdown(&Vec::from_iter(titles.iter().map(ToString::to_string)), rows)
        )?;
    }
    if let Some(line) = sizes.hidden_templates(most) {
        writeln!(out, "\n…{line}.")?;
    }
    let Some((saving, effects)) = sizes.cut.as_ref().map(|cut| sizes.cut_lines(cut)) else {
        return Ok(());
    };
    writeln!(out, "\n{}\n", sentence(&saving))?;
    effects.iter().try_for_each(|line| writeln!(out, "- {}", sentence(line)))
}

/// The fields are an interface: add, never rename.
pub(crate) fn write_json(sizes: &Sizes, out: &mut dyn Write) -> io::Result<()> {
    let arch = |arch: &ArchSize| json!({"arch": arch.label(), "bytes": arch.shipped_bytes, "stored_bytes": arch.stored_bytes});
    let cut = |cut: &Cut| {
        let (mut lost, mut jit) = (Vec::new(), Vec::new());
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
    };
    let templates =
        sizes.templates.iter().map(|(name, bytes)| json!({"template": name, "bytes": bytes}));
    let report = json!({
        "version": 1,
        "bytes": sizes.total_bytes,
        "architectures": sizes.archs.iter().map(arch).collect::<Value>(),
        "templates": templates.collect::<Value>(),
        "without": sizes.cut.as_ref().map(cut),
    });
    escape::write_json(&report, out)
}
