"""What one call of a model costs, with prompt caching."""

from typing import Protocol

from backfold.core.errors import SettingsError, needs_extra


class Price(Protocol):
    """`cached` is read from the cache, `fresh` is written to it, and `plain` bypasses it."""

    def __call__(
        self, *, cached: int = 0, fresh: int = 0, plain: int = 0, output: int = 0
    ) -> float: ...


def in_tokens(*, cached: int = 0, fresh: int = 0, plain: int = 0, output: int = 0) -> float:
    """In plain input tokens, at the ratios that are usual among providers."""
    return 0.1 * cached + 1.25 * fresh + plain + 5 * output


def in_dollars(model: str) -> Price:
    """At the model's list price, from the table that ships with `genai-prices`."""
    try:
        from genai_prices import Usage, calc_price

        listed = calc_price(Usage(input_tokens=1), model).model_price
    except ImportError:
        raise SettingsError(needs_extra("A bill in dollars", "prices")) from None
    except LookupError:
        raise SettingsError(
            f"No price is known for {model!r}. Give a name such as claude-sonnet-4-5 or gpt-5."
        ) from None

    def price(*, cached: int = 0, fresh: int = 0, plain: int = 0, output: int = 0) -> float:
        usage = Usage(
            input_tokens=cached + fresh + plain,
            cache_read_tokens=cached,
            cache_write_tokens=fresh,
            output_tokens=output,
        )
        return float(listed.calc_price(usage)["total_price"])

    return price
