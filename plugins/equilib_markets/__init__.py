"""Losses for markets: Cournot competition, logit pricing, newsvendors and contests."""

from equilib import hookimpl
from equilib_markets.contest import Tullock
from equilib_markets.cournot import Cournot, IsoelasticCournot
from equilib_markets.logit import Logit
from equilib_markets.newsvendor import Newsvendor

__all__ = ["Cournot", "IsoelasticCournot", "Logit", "Newsvendor", "Tullock"]


@hookimpl
def equilib_losses() -> dict[str, type]:
    return {
        "cournot": Cournot,
        "isoelastic_cournot": IsoelasticCournot,
        "logit": Logit,
        "newsvendor": Newsvendor,
        "tullock": Tullock,
    }
