//! Names that mean something to Bash itself: reserved words, and variables.

pub(super) fn is_reserved(word: &str) -> bool {
    matches!(word, "!" | "{" | "}" | "[[" | "]]" | "if" | "then" | "elif" | "else" | "fi" | "case" | "esac" | "in")
        || matches!(word, "for" | "select" | "while" | "until" | "do" | "done" | "function" | "coproc")
}

/// The variable that `NAME=value` or `NAME+=value` sets.
pub(super) fn assigned(text: &str) -> Option<&str> {
    let (name, rest) = text.split_at(text.bytes().take_while(|b| b.is_ascii_alphanumeric() || *b == b'_').count());
    (name.starts_with(|c: char| !c.is_ascii_digit()) && (rest.starts_with('=') || rest.starts_with("+=")))
        .then_some(name)
}

/// Whether a variable makes the shell, the loader or a common tool run other code than the command names.
pub(super) fn changes_what_runs(name: &str) -> bool {
    const NAMES: &str = "PATH CDPATH ENV SHELL SHELLOPTS BASHOPTS PS4 PROMPT_COMMAND EXECIGNORE HOME ZDOTDIR GCONV_PATH \
        XDG_CONFIG_HOME EDITOR VISUAL LESSOPEN LESSCLOSE PERL5OPT RUBYOPT PYTHONSTARTUP RUSTC RUSTC_WRAPPER TAR_OPTIONS \
        RUSTC_WORKSPACE_WRAPPER RIPGREP_CONFIG_PATH GIT_EXEC_PATH GIT_EXTERNAL_DIFF GIT_PROXY_COMMAND GIT_TEMPLATE_DIR";
    ["LD_", "DYLD_", "BASH_", "GIT_CONFIG", "GIT_SSH"].iter().any(|prefix| name.starts_with(prefix))
        || ["PAGER", "_EDITOR", "_ASKPASS"].iter().any(|suffix| name.ends_with(suffix))
        || NAMES.split(' ').any(|known| known == name)
}
