"""The words that are typed beside a number or in its place, as patterns for lower-case text."""

# Short words need a space after them, or names such as LT50 and rs1234 would be values.
_MORE = "more|greater|higher|longer|larger|older"
_LESS = "less|fewer|lower|shorter|smaller|younger"
AT_MOST = (
    rf"<=|=<|< ?(?:or|/) ?=|lt?e(?= )|(?:{_LESS}) (?:than )?or equal(?: to)?|"
    rf"equal to or (?:{_LESS}) than|up to and including|up ?to|at most|not? (?:{_MORE}) than|"
    r"not over|max(?:imum|\.)?|bis(?: zu)?|hasta|até|jusqu'à"
)
AT_LEAST = (
    rf">=|=>|> ?(?:or|/) ?=|gt?e(?= )|(?:{_MORE}) (?:than )?or equal(?: to)?|"
    rf"equal to or (?:{_MORE}) than|at least|from|not? (?:{_LESS}) than|min(?:imum|\.)?|ab(?= )"
)
BELOW = f"<|lt(?= )|(?:{_LESS}) ?than|(?:just )?under|below|unter|weniger als|moins de|menos de"
ABOVE = f">|gt(?= )|(?:{_MORE}) ?than|over|above|über|mehr als|plus de|m[aá]s de|mais de"
_AND = "(?:or|and|&|und|oder|et|ou|[yoe])"
OR_MORE = (
    rf"\+|plus|upwards?|onwards?|"
    rf"{_AND} (?:{_MORE}|over|above|up|upwards?|mehr|älter|plus|m[aá]s|mais)"
)
OR_LESS = f"{_AND} (?:{_LESS}|under|below|weniger|jünger|moins|menos)"
TO = r"-|--(?= )|~|\.\.\.?|to|through|thru|bis|tot|[aà](?= )"
# A word that could change the meaning of a number is never taken for its unit.
KEYWORD = (
    f"{_MORE}|{_LESS}|than|to|through|thru|or|and|but|not?|plus|minus|over|above|under|below|"
    "up|upwards?|onwards?|max|maximum|minimum|least|most|ish|approx|about|nd|lo[dq]|neg|negative|"
    "half|halves|thirds?|dozen|thousand|[bm]illion|"
    "bis|und|oder|et|ou|m[aá]s|mais|menos|moins"
)

NUMERALS = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten"]
CURRENCY = (
    r"(?:us|ca|au|nz|hk|[acrs])?\$|[€£¥₹₩₦₱₽₺₪]|(?:rs|kr)(?:\.|(?![0-9]))|zł|"
    "usd|eur|gbp|chf|cad|aud|nzd|jpy|cny|inr|sek|nok|dkk|pln|czk|zar|brl|mxn"
)
POWERS = {"hundred": 2, "k": 3, "thousand": 3, "lakh": 5, "lac": 5, "crore": 7, "trillion": 12}
POWERS |= dict.fromkeys(["m", "mm", "mn", "mio", "mln", "million"], 6)
POWERS |= dict.fromkeys(["b", "bn", "billion"], 9)
ALSO_UNITS = {"m", "mm", "b"}

# These may be written on some cells only. Any other word might be a laboratory's own flag.
COMMON_UNIT = (
    r"(?!.*log).*/.*|(?:per |an? )?(?:year|month|week|day|hour|minute|second)|time|child|person|"
    r"visit|employee|dollar|euro|[kmun]g|lb|[kcm]m|mile|[md]l|pp[mbt]|°[cf]|ntu|cfu|mpn|iu|copy|"
    "an|año|jahre?"
)
SAME_UNIT = {"yr": "year", "y": "year", "yo": "year", "mo": "month", "mth": "month", "wk": "week"}
SAME_UNIT |= {"hr": "hour", "h": "hour", "min": "minute", "sec": "second", "percent": "%"}
SAME_UNIT |= {"children": "child", "people": "person", "copie": "copy", "cp": "copy"}

_LIMIT = (
    r"(?:the )?(?:[lu]?lo[dqr]|[lmisre]?dl|[lm]?rl|[mpe]?ql|crql|"
    r"(?:(?:lower|upper|method) )?(?:limit of )?"
    r"(?:detect(?:ion|able)|quanti(?:fic|t)ation|reporting)(?: limits?| levels?)?|limit|range)"
)
NEGATIVE = r"neg(?:ative|\.)?"
NONDETECT = (
    rf"n[./]?d\.?|b\.?d\.?l\.?|bql|blq|blo[dq]|brl|ud|tnd|{NEGATIVE}|absent|not present|no growth|"
    r"(?:target )?(?:not|none)[- ]detect(?:ed|able)|non[- ]?detect(?:ed|able)?|"
    r"undetect(?:ed|able)|detected,? not quantifi(?:ed|able)|dnq|< ?titer min|"
    rf"(?:present |detected,? )?(?:<=? ?|below |under |less than ){_LIMIT}"
)
OVER_RANGE = (
    r"tntc|too numerous to count|overrange|> ?titer max|"
    rf"(?:present |detected,? )?(?:>=? ?|above |over |greater than ){_LIMIT}"
)
# U is undetected, J an estimate, E beyond the calibration, B also in the blank, and D diluted.
UNDETECTED = "(?:[bj][ ,]?)?u(?:[ ,]?[jb])?"
MEASURED = "j[-+]?|e|j[bd]|[bd]j|detect(?:ed)?(?: and quantified)?|quantified|estimated"

NO_ANSWER = (
    r"refus(?:ed|al)|(?:refused?|declined?) to [a-z]+|declined|"
    r"(?:i )?(?:prefer|(?:would )?rather) not(?: to)? [a-z]+|"
    r"(?:i )?do(?:n'?t| not) (?:know|remember|(?:wish|want) to [a-z]+)|"
    "dk|unk(?:nown)?|unsure|missing|lost|"
    r"no (?:answer|response|reply|data|sample)|skipped|blank|undisclosed|unspecified|pending|"
    r"not (?:sure|known|applicable|available|answered|asked|stated|specified|provided|recorded|"
    r"sampled|collected|tested|measured|analy[sz]ed|done)|inapplicable|failed|invalid|broken"
)
