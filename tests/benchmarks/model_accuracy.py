"""The cost model against this machine: mean error at most 10%, correlation at least 0.98."""

import math
import statistics
import sys

from profile_codelet.drivers.validation.run import validate_model
from profile_codelet.profiler.analysis.correlation import correlate


def main():
    builds = correlate(validate_model())
    print(f"{'':26}{'measured':>10}" + "".join(f"{build.name:>24}" for build in builds))
    for apps in zip(*(build.apps for build in builds), strict=False):
        cells = (f"{app.model:14.2f}{100 * (app.model / app.hardware - 1):+9.1f}%" for app in apps)
        print(f"{apps[0].name:26}{apps[0].hardware:10.2f}{''.join(cells)}")
    for build in builds:
        # One slow loop can carry Pearson's coefficient alone; on logarithms each has its say.
        logarithms = [(math.log(app.hardware), math.log(app.model)) for app in build.apps]
        print(
            f"{build.name}: mean error {build.err_pct:.1f}%, median "
            f"{statistics.median(app.error_pct for app in build.apps):.1f}%, correlation "
            f"{build.correl:.4f}, of logarithms "
            f"{statistics.correlation(*zip(*logarithms, strict=True)):.4f}"
        )
    return not (builds[0].err_pct <= 10 and builds[0].correl >= 0.98)


if __name__ == "__main__":
    sys.exit(main())
