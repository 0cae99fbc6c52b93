//! Bringing the user's ignored files into a checkout.

use std::fs;
use std::path::{Path, PathBuf};

use super::tree::Checkout;
use crate::error::At;
use crate::files::write;
use crate::{Error, Result};

impl Checkout<'_> {
    /// A file is copied for each use of the checkout. A folder may be large, and is copied once.
    pub(crate) async fn copy_ignored_files(&self) -> Result<()> {
        let (root, tree) = (self.pool.repository.root(), self.tree());
        for path in &self.pool.rules.copy {
            let (from, to) = (root.join(path), tree.join(path));
            // A command may have put a link there, which a copy would write through.
            let mut folders = to.ancestors().skip(1).take(path.components().count() - 1);
            if let Some(link) = folders.find(|folder| folder.is_symlink()) {
                let (path, link) = (path.display(), link.display());
                return Err(Error::system(format!("cannot copy {path}, as {link} is a link")));
            }
            let _ = fs::remove_file(&to);
            if !from.is_dir() {
                write(&to, b"")?;
                fs::copy(&from, &to).at(&from)?;
            } else if !to.exists() {
                let copier = Copier { root: root.to_owned(), tree: tree.clone() };
                let copy = tokio::task::spawn_blocking(move || copier.copy_folder(&from, &to));
                copy.await.map_err(Error::system)??;
            }
        }
        Ok(())
    }
}

struct Copier {
    root: PathBuf,
    tree: PathBuf,
}

impl Copier {
    fn copy_folder(&self, from: &Path, to: &Path) -> Result<()> {
        fs::create_dir_all(to).at(to)?;
        for entry in fs::read_dir(from).at(from)? {
            let entry = entry.at(from)?;
            let (from, to) = (entry.path(), to.join(entry.file_name()));
            let kind = entry.file_type().at(&from)?;
            if kind.is_symlink() {
                std::os::unix::fs::symlink(self.target_for(&from)?, &to).at(&to)?;
            } else if kind.is_dir() {
                self.copy_folder(&from, &to)?;
            } else if kind.is_file() {
                fs::copy(&from, &to).at(&from)?;
            }
        }
        Ok(())
    }

    /// A link into the user's files, as a workspace has in `node_modules`, must lead into the
    /// checkout's. One that leads elsewhere must still lead there.
    fn target_for(&self, link: &Path) -> Result<PathBuf> {
        let Ok(target) = link.canonicalize() else { return fs::read_link(link).at(link) };
        Ok(target.strip_prefix(&self.root).map_or_else(|_| target.clone(), |it| self.tree.join(it)))
    }
}
