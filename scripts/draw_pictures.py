"""Draw the manual's pictures from its own code.

An image that stands right below a block of Python is the figure that the block leaves.
"""

import io
import os
import re
from pathlib import Path

import matplotlib.pyplot as plt
from PIL import Image

ROOT = Path(__file__).resolve().parents[1]
BLOCK = re.compile(r"^```python\n(.*?)^```\n(?:\n!\[[^]]*\]\((.*?)\))?", re.DOTALL | re.MULTILINE)

if __name__ == "__main__":
    os.chdir(ROOT)
    plt.switch_backend("agg")
    for page in sorted((ROOT / "docs").glob("*.md")):
        blocks, names = BLOCK.findall(page.read_text(encoding="utf-8")), {}
        for code, image in blocks if any(image for _, image in blocks) else []:
            exec(code, names)
            if image:
                plt.savefig(drawn := io.BytesIO(), dpi=110)
                Image.open(drawn).convert("RGB").quantize(128).save(page.parent / image, optimize=True)
                plt.close("all")
                print(page.parent / image)
