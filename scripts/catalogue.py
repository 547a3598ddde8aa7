"""Writes crates/remit-models/src/catalogue.txt from two open price lists.

    pip install --upgrade genai-prices && pip install --upgrade --no-deps litellm
    python scripts/catalogue.py

Prices, size tiers and start dates come from genai-prices. LiteLLM's list fills its gaps: output limits,
long cache writes, flex and regional rates, and what a model can be shown. LiteLLM itself is never imported.
"""

import json
import re
from collections.abc import Iterator
from datetime import UTC, datetime
from decimal import Decimal
from importlib.metadata import distribution, version
from pathlib import Path
from typing import Any

from genai_prices.data import providers
from genai_prices.types import ModelInfo, ModelPrice, StartDateConstraint, TieredPrices

Facts = dict[str, Any]

OUTPUT = Path(__file__).resolve().parent.parent / "crates/remit-models/src/catalogue.txt"
LITELLM = "litellm/model_prices_and_context_window_backup.json"
# Each provider, and the prefix of its models in LiteLLM's list.
PROVIDERS = {
    "anthropic": "",
    "openai": "",
    "google": "gemini/",
    "openrouter": "openrouter/",
}
# Models that do not write text, OpenRouter's routers and variants, and models that run billed tools of their own.
UNSUITABLE = re.compile(r"image|audio|realtime|tts|live|transcribe|embed|search|robotics|sonar|:|^openrouter/")
LEAST_CONTEXT = 16_384
# The output limit of a model for which neither list has one.
MODEST_OUTPUT = 16_384


def facts_of(provider: str, model: ModelInfo, litellm: dict[str, Facts]) -> Facts | None:
    """What LiteLLM knows of a model, or None if the model does not belong in the catalogue."""
    if model.deprecated or UNSUITABLE.search(model.id):
        return None
    if provider == "openrouter":
        name = model.id.partition("/")[2]
        native = litellm.get(name) or litellm.get(name.replace(".", "-")) or litellm.get(f"gemini/{name}") or {}
        sighted = model.id.startswith(("anthropic/claude", "google/gemini"))
        limits = {key: value for key, value in native.items() if key.startswith(("max_", "supports_"))}
        return {"supports_vision": sighted, "supports_pdf_input": sighted} | limits if name else None
    facts = litellm.get(PROVIDERS[provider] + model.id)
    if facts is None and provider == "anthropic" and (model.context_window or 0) >= 1_000_000:
        # Newer than LiteLLM's list. It takes after the release before it.
        family = model.id.rpartition("-")[0]
        earlier = max((key for key in litellm if re.fullmatch(rf"{family}-\d", key)), default="")
        facts = {key: value for key, value in litellm.get(earlier, {}).items() if "cost" not in key}
    usable = facts and facts.get("mode") in ("chat", "responses") and facts.get("supports_function_calling")
    return facts if usable else None


def price_at(price: Decimal | TieredPrices | None, above: int) -> Decimal:
    """Zero where the list has no price."""
    if isinstance(price, TieredPrices):
        reached = [tier.price for tier in price.tiers if tier.start <= above]
        return Decimal([price.base, *reached][-1])
    return Decimal(price or 0)


def ratio(facts: Facts, key: str, base: str) -> Decimal | None:
    return round(Decimal(facts[key]) / Decimal(facts[base]), 6) if facts.get(key) and facts.get(base) else None


def number(value: Decimal) -> str:
    """Six decimals at most, rounded up."""
    return f"{value.quantize(Decimal('0.000001'), 'ROUND_CEILING').normalize():f}"


def tiers(prices: ModelPrice, facts: Facts) -> Iterator[str]:
    names = ("input", "output", "cache_read", "cache_write", "cache_write_1h")
    listed = [getattr(prices, f"{name}_mtok", None) for name in names]
    if listed[0] is None or listed[1] is None:
        return
    starts = {tier.start for price in listed if isinstance(price, TieredPrices) for tier in price.tiers}
    long_writes = (f"cache_creation_input_token_cost_above_{hours}hr" for hours in (1, 12))
    long_ratio = max(ratio(facts, key, "input_cost_per_token") or Decimal(0) for key in long_writes)
    write_ratio = ratio(facts, "cache_creation_input_token_cost", "input_cost_per_token") or 1
    for above in sorted({0, *starts}):
        plain, output, read, write, long = (price_at(price, above) for price in listed)
        write = write or plain * write_ratio
        rates = (
            plain,
            output,
            read or plain,
            write,
            long or max(write, plain * long_ratio),
        )
        yield f"{above}:{','.join(number(rate) for rate in rates)}"


def rows(provider: str, model: ModelInfo, facts: Facts) -> Iterator[str]:
    context = min(filter(None, (model.context_window, facts.get("max_input_tokens"))), default=0)
    output = min(facts.get("max_output_tokens") or min(MODEST_OUTPUT, context // 4), context)
    media = "i" * bool(facts.get("supports_vision")) + "p" * bool(facts.get("supports_pdf_input"))
    flex = ratio(facts, "input_cost_per_token_flex", "input_cost_per_token")
    regional = facts.get("provider_specific_entry", {}).get("us") or facts.get(
        "regional_processing_uplift_multiplier_us", 1
    )
    dated = [(None, model.prices)] if isinstance(model.prices, ModelPrice) else []
    dated = dated or [(price.constraint, price.prices) for price in model.prices]
    # A price that changes with the hour cannot be frozen for a task.
    if context < LEAST_CONTEXT or any(when and not isinstance(when, StartDateConstraint) for when, _ in dated):
        return
    for when, prices in sorted(dated, key=lambda pair: str(pair[0].start_date) if pair[0] else ""):
        if priced := list(tiers(prices, facts)):
            start = when.start_date if when else "-"
            rates = f"{number(flex) if flex else '-'} {regional}"
            yield f"{provider}/{model.id} {start} {context} {output} {media or '-'} {rates} {' '.join(priced)}"


def main() -> None:
    path = Path(str(distribution("litellm").locate_file(LITELLM)))
    litellm = json.loads(path.read_bytes())
    lines = [
        f"# Generated by scripts/catalogue.py from genai-prices {version('genai-prices')} (MIT, Pydantic)",
        f"# and LiteLLM {version('litellm')} (MIT, Berri AI). Prices are US dollars for a million tokens.",
        f"# date {datetime.now(UTC).date()}",
        "# slug since context max_output media flex regional above:input,output,cache_read,cache_write,long ...",
    ]
    for provider in (provider for provider in providers if provider.id in PROVIDERS):
        for model in sorted(provider.models, key=lambda model: model.id):
            if facts := facts_of(provider.id, model, litellm):
                lines.extend(rows(provider.id, model, facts))
    OUTPUT.write_text("\n".join(lines) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
