"""The populations that the parts share. Events have the yearly hazard exp(R) / 8 in all of them."""

from dataclasses import replace

from validity.population import AtBothEnds, Hazard, Population, Switching

INDEPENDENT = Population((Hazard(8, effect=1),), dropout=Hazard(5))
DEPENDENT = replace(INDEPENDENT, dropout=Hazard(6, effect=0.6))
SECOND_CAUSE = (Hazard(12, effect=0.3),)

# In this setting the score is passed as exp(1.5 R).
HAZARD_RATIO = "Closing date, score as a hazard ratio"
CENSORING = {
    "Independent": INDEPENDENT,
    "High scores leave": DEPENDENT,
    "Closing date": replace(DEPENDENT, end=6),
    HAZARD_RATIO: replace(DEPENDENT, end=6),
    "Low scores leave": replace(INDEPENDENT, dropout=Hazard(6, effect=-0.6)),
    "Both ends leave": replace(INDEPENDENT, dropout=AtBothEnds(Hazard(10, effect=0.8))),
    "High, then low scores leave": replace(
        INDEPENDENT, dropout=Switching(Hazard(8, effect=0.8), 2, Hazard(8, effect=-0.5))
    ),
}
