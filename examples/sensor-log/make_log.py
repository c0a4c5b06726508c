"""Writes three days of a simulated heater's log as CSV, with the faults that real logs have."""

import random
from datetime import datetime, timedelta
from math import pi, sin

MINUTES_PER_DAY = 24 * 60
MISSING_CODE = -999
POWER_CUT_MINUTES = range(1500, 1590)


def main() -> None:
    """Print the log."""
    rng = random.Random(1)
    start = datetime(2025, 3, 3)
    heater, fan, block = 40, 1800, 45.0
    print("time,logger,heater_pct,fan_rpm,ambient_c,block_c")
    for minute in range(3 * MINUTES_PER_DAY):
        if rng.random() < 0.06:
            heater = rng.randint(0, 100)
        if rng.random() < 0.03:
            fan = rng.randint(600, 3000)
        ambient = 19 - 4 * sin(2 * pi * minute / MINUTES_PER_DAY)
        # Power is proportional to the square of the drive, and forced cooling to the root of the air speed.
        cooling = 0.04 + 0.14 * (fan / 3000) ** 0.5
        block += 7 * (heater / 100) ** 2 - cooling * (block - ambient)
        if minute in POWER_CUT_MINUTES:
            continue
        ambient_reading = MISSING_CODE if rng.random() < 0.004 else round(rng.gauss(ambient, 0.05), 2)
        time = start + timedelta(minutes=minute)
        print(f"{time},rig-2,{heater},{fan},{ambient_reading},{rng.gauss(block, 0.05):.2f}")


if __name__ == "__main__":
    main()
