"""What each bundled data set holds, and where it comes from."""

from typing import NamedTuple


class DataSet(NamedTuple):
    subject: str
    credit: str
    caveat: str = ""


_DOBSON = "Dobson, An Introduction to Generalized Linear Models"
_CRESSIE = "Cressie (1993), Statistics for Spatial Data, via GeoDa's `sids2` in libpysal"
_ISLR = "James, Witten, Hastie and Tibshirani (2013), via R's ISLR package"
_MASS = "R's MASS package"


def _base_r(page: str) -> str:
    return f"R's datasets package, whose help page `{page}` cites the original"


CATALOGUE = {
    "abdomen": DataSet(
        "Abdominal circumference (`y`, mm) of fetuses by gestational age (`x`, weeks)",
        "Chitty et al. (1994), via R's gamlss.data package",
    ),
    "aids": DataSet("Quarterly AIDS deaths in Australia, 1983–86", f"Whyte et al. (1987), via {_DOBSON}"),
    "airquality": DataSet("Daily ozone and weather in New York, with missing values", _base_r("airquality")),
    "auto": DataSet("Fuel economy, power and weight of cars", _ISLR),
    "beetles": DataSet("Beetles killed at eight doses of a poison", f"Bliss (1935), via {_DOBSON}"),
    "biochemists": DataSet(
        "Articles by doctoral students of biochemistry", "Long (1990), via R's pscl package"
    ),
    "birthwt": DataSet(
        "Risk factors for low birth weight",
        f"Hosmer and Lemeshow (1989), via {_MASS}, recoded as in Venables and Ripley",
    ),
    "boston": DataSet(
        "House values and air pollution around Boston",
        f"Harrison and Rubinfeld (1978), via {_MASS}",
        "Its authors built the column `black` on a racist assumption about house prices. "
        "It is here only because published analyses use it.",
    ),
    "budworm": DataSet(
        "Moths killed by an insecticide, by dose and sex",
        "Collett (1991), via Venables and Ripley, Modern Applied Statistics with S",
    ),
    "cars": DataSet("Speed and stopping distance of cars", _base_r("cars")),
    "chicago": DataSet(
        "Daily deaths and temperature in Chicago, 1987–2000",
        "the National Morbidity, Mortality and Air Pollution Study (Samet et al. 2000), via R's dlnm package",
    ),
    "chickweight": DataSet("Growth of chicks on four diets", _base_r("ChickWeight")),
    "co2_uptake": DataSet("Carbon dioxide uptake of chilled and unchilled grasses", _base_r("CO2")),
    "ethanol": DataSet("Exhaust of an engine that burns ethanol", "Brinkman (1981), via R's lattice package"),
    "housing": DataSet("Tenants' satisfaction with their homes in Copenhagen", f"Madsen (1976), via {_MASS}"),
    "insurance": DataSet("Car insurance claims and holders", f"Baxter, Coutts and Ross (1980), via {_MASS}"),
    "lung": DataSet(
        "Days of survival of patients with advanced lung cancer",
        "Loprinzi et al. (1994), via R's survival package, with six of its columns renamed or recoded",
    ),
    "mcycle": DataSet("Head acceleration in a simulated motorcycle crash", f"Silverman (1985), via {_MASS}"),
    "nottem": DataSet("Monthly air temperature at Nottingham", _base_r("nottem")),
    "ovary": DataSet(
        "Ovarian follicles of 11 mares, counted daily", "Pierson and Ginther (1987), via R's nlme package"
    ),
    "plasma": DataSet(
        "Two plasma proteins and the erythrocyte sedimentation rate",
        "Collett and Jemain (1985), via R's HSAUR3 package",
    ),
    "quakes": DataSet("Place, depth and magnitude of earthquakes near Fiji", _base_r("quakes")),
    "quine": DataSet("Days absent from school", f"S. Quine, quoted in Aitkin (1978), via {_MASS}"),
    "rand_health": DataSet(
        "Doctor visits and medical costs ($) of insured people in the United States, in each of two years",
        "the RAND Health Insurance Experiment, via R's sampleSelection package, with nine of its columns "
        "renamed, recoded or rounded",
    ),
    "seattle": DataSet(
        "Daily highest temperature (°C) and precipitation (mm) in Seattle, 2012–15",
        "NOAA, in the public domain, via the Vega project's data sets",
    ),
    "sids": DataSet("Births and sudden infant deaths in North Carolina's counties, in two periods", _CRESSIE),
    "sids_outlines": DataSet(
        "Those counties' outlines, projected to kilometres, with an empty row between loops", _CRESSIE
    ),
    "simulated": DataSet(
        "Known smooth functions, with one response column per family", "simulated for batten's tests"
    ),
    "simulated_shapes": DataSet(
        "Known smooth functions for the spread, the zeros and the classes", "simulated for batten's tests"
    ),
    "transplant": DataSet(
        "Survival on the Stanford heart transplant list, as start–stop rows",
        "Crowley and Hu (1977), via `heart` in R's survival package",
    ),
    "trees": DataSet("Girth, height and volume of black cherry trees", _base_r("trees")),
    "wage": DataSet("Wages of men in the mid-Atlantic United States", _ISLR),
    "warpbreaks": DataSet("Breaks in yarn during weaving", _base_r("warpbreaks")),
    "wcgs": DataSet(
        "Coronary heart disease in middle-aged men",
        "the Western Collaborative Group Study (Rosenman et al. 1975), via R's faraway package",
    ),
    "wtloss": DataSet("The weight of one patient on a diet", f"Dr T. Davies, Adelaide, via {_MASS}"),
}
