#!/usr/bin/env bash
# Runs the tests that need a real model: SmolLM2-135M-Instruct (Apache-2.0, Hugging Face) on llama-server.
# Arguments go to `cargo test`.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
. "$here/../lib.sh"
llama=$CACHE/llama
model=$CACHE/smollm2-135m-q8.gguf
work=$(mktemp -d)
server=
trap '[ -z "$server" ] || kill "$server"; rm -rf "$work"' EXIT
mkdir -p "$CACHE"

if [ ! -x "$llama/bin/llama-server" ]; then
  command -v micromamba >/dev/null || { echo "This needs micromamba: https://mamba.readthedocs.io" >&2; exit 1; }
  echo "Installing llama.cpp from conda-forge into $llama (about 1 GB)"
  micromamba create --quiet --yes --prefix "$llama" --channel conda-forge 'llama.cpp=9222=cpu*'
fi

if [ ! -f "$model" ]; then
  echo "Downloading SmolLM2-135M-Instruct and converting it to $model (145 MB)"
  python=$(python_env gguf gguf==0.19.0 huggingface_hub)/bin/python
  "$python" "$here/llama/convert.py" HuggingFaceTB/SmolLM2-135M-Instruct "$work" "$model.part"
  mv "$model.part" "$model"
fi

port=$(python3 -c 'import socket; s = socket.socket(); s.bind(("127.0.0.1", 0)); print(s.getsockname()[1])')
env -i "$llama/bin/llama-server" --model "$model" --host 127.0.0.1 --port "$port" --ctx-size 8192 --parallel 1 \
  --threads 1 --temp 0 --jinja --chat-template-file "$here/llama/chat.jinja" >"$work/log" 2>&1 &
server=$!
export REMIT_TEST_LLAMA=http://127.0.0.1:$port
curl --silent --fail --noproxy '*' --output /dev/null --retry 120 --retry-delay 1 --retry-all-errors \
  "$REMIT_TEST_LLAMA/health" || { cat "$work/log" >&2; exit 1; }

cd "$here/../.."
[ $# -gt 0 ] || set -- -p remit-models -p remit-cli
"${CARGO:-cargo}" test "$@" --test it full_llama -- --ignored --test-threads 1
