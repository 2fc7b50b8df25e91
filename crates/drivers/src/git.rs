//! Commits and pushes through the user's own `git`, with the user's own credentials.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, ensure};

use crate::process::Process;

/// A work tree, and the branch of a remote that it is published to.
#[derive(Clone)]
pub struct Git {
    pub root: PathBuf,
    pub url: String,
    pub branch: String,
}

/// How the local branch stands against the remote's.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Standing {
    /// The remote has every local commit. `tip` is its newest, which may be newer still.
    Pushed {
        tip: String,
    },
    Unpushed {
        head: String,
    },
    /// Each has commits that the other lacks.
    Diverged,
}

impl Git {
    pub fn exists(&self) -> bool {
        self.root.join(".git").exists()
    }

    /// Makes the repository if there is none, and refuses to go on from another branch.
    pub async fn prepare(&self) -> Result<()> {
        let branch = format!("refs/heads/{}", self.branch);
        if !self.exists() {
            self.local(&["init", "--quiet"]).await.run().await?;
        }
        if self.head().await?.is_none() {
            self.local(&["symbolic-ref", "HEAD", &branch]).await.run().await?;
        }
        if self.git(&["remote"]).run().await?.is_empty() {
            // So that a plain `git push` or `git pull` works here.
            for (key, value) in [("remote", "origin"), ("merge", &branch)] {
                let key = format!("branch.{}.{key}", self.branch);
                self.local(&["config", &key, value]).await.run().await?;
            }
            self.local(&["remote", "add", "origin", &self.url]).await.run().await?;
        }
        let current = self.git(&["symbolic-ref", "--quiet", "HEAD"]).output().await?.stdout;
        ensure!(
            current.trim() == branch,
            "the work tree is not on the lab's branch, {}",
            self.branch
        );
        Ok(())
    }

    /// The paths that differ from the last commit: changed, new or deleted.
    pub async fn uncommitted(&self) -> Result<Vec<String>> {
        let arguments = ["status", "--porcelain", "-z", "--no-renames", "--untracked-files=all"];
        let status = self.git(&arguments).run().await?;
        Ok(status.split('\0').filter_map(|line| line.get(3..)).map(str::to_owned).collect())
    }

    /// A file as it was last committed.
    pub async fn committed(&self, path: &str) -> Result<Option<String>> {
        let output = self.git(&["cat-file", "blob", &format!("HEAD:{path}")]).output().await?;
        Ok(output.success.then_some(output.stdout))
    }

    /// Commits exactly these paths, whatever else the user has staged.
    pub async fn commit(&self, paths: &[String], message: &str) -> Result<()> {
        const FROM_INPUT: [&str; 2] = ["--pathspec-from-file=-", "--pathspec-file-nul"];
        let listed = paths.join("\0");
        // Unlike `add`, this takes a path whose removal is staged already.
        let stage = self.local(&["update-index", "--add", "--remove", "-z", "--stdin"]).await;
        stage.input(format!("{listed}\0")).run().await?;
        let commit = [&["commit", "--quiet", "--message", message], &FROM_INPUT[..]].concat();
        self.local(&commit).await.input(listed).run().await?;
        Ok(())
    }

    pub async fn push(&self) -> Result<()> {
        let refspec = format!("HEAD:refs/heads/{}", self.branch);
        // Only a push by name tells `git status` how far the remote is.
        let urls = ["config", "--get-regexp", r"^remote\.origin\.(push)?url$"];
        let urls = self.git(&urls).output().await?.stdout;
        let is_origin = urls.trim().strip_prefix("remote.origin.url ") == Some(&self.url);
        let remote = if is_origin { "origin" } else { &self.url };
        self.git(&["push", "--quiet", remote, &refspec]).run().await.map(drop)
    }

    /// Goes through the motions of a push, which proves the login and changes nothing there.
    ///
    /// It tells whether the remote has the branch. The folder need not be a repository yet.
    pub async fn try_push(&self) -> Result<bool> {
        let scratch = tempfile::tempdir()?;
        let stand_in = Self { root: scratch.path().to_owned(), ..self.clone() };
        let git = if self.exists() { self } else { &stand_in };
        if !self.exists() {
            git.git(&["init", "--quiet"]).run().await?;
        }
        // A deletion needs no commit, and a dry run sends no command.
        let nothing = ":refs/heads/seedbed-doctor";
        git.git(&["push", "--dry-run", "--no-verify", &self.url, nothing]).run().await?;
        let branch = format!("refs/heads/{}", self.branch);
        Ok(!git.git(&["ls-remote", &self.url, &branch]).run().await?.is_empty())
    }

    /// Asks the remote. It fetches only if the remote has a commit that is unknown here.
    pub async fn standing(&self) -> Result<Standing> {
        let branch = format!("refs/heads/{}", self.branch);
        let head = self.head().await?.unwrap_or_default();
        let listed = self.git(&["ls-remote", &self.url, &branch]).run().await?;
        let mut references = listed.lines().filter_map(|line| line.split_once('\t'));
        let Some((tip, _)) = references.find(|(_, name)| *name == branch) else {
            return Ok(Standing::Unpushed { head });
        };
        if !self.git(&["cat-file", "-e", tip]).output().await?.success {
            self.git(&["fetch", "--quiet", "--no-write-fetch-head", &self.url, &branch])
                .run()
                .await?;
        }
        Ok(if self.is_ancestor(&head, tip).await? {
            Standing::Pushed { tip: tip.to_owned() }
        } else if self.is_ancestor(tip, &head).await? {
            Standing::Unpushed { head }
        } else {
            Standing::Diverged
        })
    }

    async fn head(&self) -> Result<Option<String>> {
        let output = self.git(&["rev-parse", "--quiet", "--verify", "HEAD"]).output().await?;
        Ok(output.success.then(|| output.stdout.trim().to_owned()))
    }

    async fn is_ancestor(&self, older: &str, newer: &str) -> Result<bool> {
        Ok(self.git(&["merge-base", "--is-ancestor", older, newer]).output().await?.success)
    }

    /// A command that takes git's locks. Killed half way it would leave them behind, so it runs
    /// out of reach of signals meant for us, and first lets any such survivor finish.
    async fn local(&self, arguments: &[&str]) -> Process {
        wait_until_gone(&self.root.join(".git/index.lock")).await;
        let mut process = self.git(arguments);
        process.command.process_group(0).kill_on_drop(false);
        process
    }

    fn git(&self, arguments: &[&str]) -> Process {
        let mut process = Process::new("git", arguments);
        process.command.current_dir(&self.root).envs([
            ("GIT_TERMINAL_PROMPT", "0"),
            ("GIT_LITERAL_PATHSPECS", "1"),
            ("GIT_OPTIONAL_LOCKS", "0"),
        ]);
        // A half-made repository must fail, not fall through to one that encloses the lab folder.
        process.command.envs(self.root.parent().map(|parent| ("GIT_CEILING_DIRECTORIES", parent)));
        process
    }
}

async fn wait_until_gone(path: &Path) {
    for _ in 0..50 {
        if !path.exists() {
            break;
        }
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
}
