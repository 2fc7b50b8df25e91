//! The steps that write the repository, commit it and push it.

use std::time::Duration;

use anyhow::{Context, Result};
use async_trait::async_trait;
use seedbed_drivers::git::{Git, Standing};
use seedbed_engine::{Advise, Failure, Progress, Seen, Step};
use seedbed_folder::{LAB_FILE, LOCK_FILE, SCHEMA_FILE, is_generated};

use crate::Site;
use crate::secrets::{CONFIG_FILE, SECRETS_FILE};

pub(crate) struct Render<'a> {
    pub(crate) site: &'a Site,
}

#[async_trait(?Send)]
impl Step for Render<'_> {
    async fn observe(&self) -> Result<Seen, Failure> {
        let site = self.site;
        Ok(match site.folder.compare(&site.render())?.as_slice() {
            [] => Seen::unless(
                (site.folder.read_lock()? != *site.lock()).then_some("lab.lock is out of date"),
            ),
            [one] => Seen::NotYet(format!("{} is out of date", one.path)),
            many => Seen::NotYet(format!("{} files are out of date", many.len())),
        })
    }

    async fn act(&self, _: &Progress<'_>) -> Result<(), Failure> {
        // The lock first, so that no file ever holds an allocation that could be forgotten.
        self.site.record(|_| {})?;
        self.site.folder.apply(&self.site.render())?;
        Ok(())
    }

    fn advice(&self) -> String {
        "mend that until `seedbed render` succeeds".to_owned()
    }
}

pub(crate) struct Publish<'a> {
    pub(crate) site: &'a Site,
}

impl Publish<'_> {
    /// Only Seedbed's own files are committed: the user's may be half written, or disk images.
    async fn uncommitted(&self, git: &Git) -> Result<Vec<String>> {
        let rendered = self.site.render();
        let mut ours = Vec::new();
        for path in git.uncommitted().await? {
            let fixed = [LAB_FILE, LOCK_FILE, SCHEMA_FILE, SECRETS_FILE, CONFIG_FILE, ".gitignore"]
                .contains(&path.as_str());
            let generated = if self.site.folder.root().join(&path).exists() {
                rendered.files.contains_key(&path) && self.site.folder.holds_generated(&path)?
            } else {
                git.committed(&path).await?.is_some_and(|text| is_generated(&path, &text))
            };
            if fixed || generated {
                ours.push(path);
            }
        }
        Ok(ours)
    }
}

#[async_trait(?Send)]
impl Step for Publish<'_> {
    async fn observe(&self) -> Result<Seen, Failure> {
        let git = self.site.git()?;
        if !self.uncommitted(&git).await.is_ok_and(|paths| paths.is_empty()) {
            return Ok(Seen::NotYet("there are changes to commit".to_owned()));
        }
        Ok(self.site.published().await.map(drop).into())
    }

    async fn act(&self, progress: &Progress<'_>) -> Result<(), Failure> {
        let _alone = self.site.publishing.lock().await;
        let git = self.site.git()?;
        git.prepare().await.advise(format!(
            "run `git switch {}` in the lab folder, or change `git.branch`",
            git.branch
        ))?;
        let paths = self.uncommitted(&git).await?;
        if !paths.is_empty() {
            let edited = paths.iter().any(|path| path == LAB_FILE);
            let message = if edited { "Apply lab.yaml" } else { "Record the state of the lab" };
            git.commit(&paths, message).await.advise("make `git commit` work in the lab folder")?;
        }
        let push = async {
            match git.standing().await? {
                Standing::Pushed { .. } => return Ok(()),
                Standing::Unpushed { .. } => git.push().await?,
                Standing::Diverged => {
                    let next = format!(
                        "run `git pull --rebase {} {}` in the lab folder",
                        git.url, git.branch
                    );
                    return Err(Failure::new(
                        "the remote has moved ahead, with commits that are not here",
                        next,
                    ));
                }
            }
            // Git's settings can send a push elsewhere, and Argo CD would never see it.
            Ok(self.site.published().await.map(drop)?)
        };
        progress.wait("the push", Duration::from_mins(5), push).await
    }

    fn advice(&self) -> String {
        "make `git push` to the remote in `git.url` work from the lab folder".to_owned()
    }
}

/// [`Render`] and then [`Publish`], for what the steps before it have learned.
pub(crate) struct Update<'a> {
    pub(crate) site: &'a Site,
}

#[async_trait(?Send)]
impl Step for Update<'_> {
    async fn observe(&self) -> Result<Seen, Failure> {
        let site = self.site;
        match (Render { site }).observe().await? {
            Seen::Holds(()) if site.lab.git.is_some() => Publish { site }.observe().await,
            seen => Ok(seen),
        }
    }

    async fn act(&self, progress: &Progress<'_>) -> Result<(), Failure> {
        let site = self.site;
        Render { site }.act(progress).await.advise(Render { site }.advice())?;
        if site.lab.git.is_some() {
            Publish { site }.act(progress).await?;
        }
        Ok(())
    }

    fn advice(&self) -> String {
        Publish { site: self.site }.advice()
    }
}

impl Site {
    /// The commit that Argo CD should be at. It is an error if a local commit is not pushed.
    pub(crate) async fn published(&self) -> Result<String> {
        let git = self.git()?;
        anyhow::ensure!(git.exists(), "the lab folder is not a git repository");
        match git.standing().await? {
            Standing::Pushed { tip } => Ok(tip),
            Standing::Unpushed { head } => {
                anyhow::bail!(
                    "commit {} is not pushed to branch {} of {}",
                    short(&head),
                    git.branch,
                    git.url
                )
            }
            Standing::Diverged => {
                anyhow::bail!("this folder has unpushed commits, and {} has moved ahead", git.url)
            }
        }
    }

    pub(crate) fn git(&self) -> Result<Git> {
        let git = self.lab.git.as_ref().context("the lab has no `git`")?;
        Ok(Git {
            root: self.folder.root().to_owned(),
            url: git.url.to_string(),
            branch: git.branch.to_string(),
        })
    }
}

pub(crate) fn short(commit: &str) -> &str {
    commit.get(..7).unwrap_or(commit)
}
