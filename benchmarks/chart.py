"""The networks' speed-ups over the original, as an SVG chart."""

from __future__ import annotations

NETWORKS = {
    "resnet50_b1": "ResNet-50, batch 1",
    "resnet50_b8": "ResNet-50, batch 8",
    "mobilenetv2_b1": "MobileNetV2",
    "bert4_forward": "BERT encoder",
    "lstm_forward": "LSTM",
    "resnet18_train": "ResNet-18, training",
    "lenet_train": "LeNet, training",
    "mlp_train": "MLP, training",
    "lstm_train": "LSTM, training",
}
COLOURS = {"mxrs": "#c8501e", "PyTorch": "#5b7fa6", "ONNX Runtime": "#a9b8c8"}
WIDTH, LEFT, RIGHT, TOP, BAR, GAP = 640, 140, 40, 50, 11, 10


def text(x: float, y: float, words: str, anchor: str = "start", size: int = 12) -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}" font-size="{size}">{words}</text>'


def bar(x: float, y: float, width: float, contender: str) -> str:
    return f'<rect x="{x}" y="{y}" width="{width:.1f}" height="{BAR - 1}" fill="{COLOURS[contender]}"/>'


def draw(speed_ups: dict[str, dict[str, float]]) -> str:
    rows = {label: speed_ups[name] for name, label in NETWORKS.items() if name in speed_ups}
    unit = (WIDTH - LEFT - RIGHT) / max((max(row.values()) for row in rows.values()), default=1)
    parts, y = [], TOP
    for index, contender in enumerate(COLOURS):
        parts += [bar(LEFT + 90 * index, 10, BAR, contender), text(LEFT + 90 * index + 16, 19, contender)]
    for label, row in rows.items():
        contenders = [contender for contender in COLOURS if contender in row]
        parts.append(text(LEFT - 8, y + BAR * len(contenders) / 2 + 4, label, "end"))
        for contender in contenders:
            length = row[contender] * unit
            parts += [
                bar(LEFT, y, length, contender),
                text(LEFT + length + 4, y + 9, f"{row[contender]:.2f}", size=10),
            ]
            y += BAR
        y += GAP
    line = f'<path d="M{LEFT + unit:.1f} {TOP - 6}V{y - 4}" stroke="#888" stroke-dasharray="3"/>'
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{y}" font-family="sans-serif">',
            '<rect width="100%" height="100%" fill="white"/>',
            line,
            text(LEFT + unit, TOP - 10, "MXNet 1.9.1 = 1", "middle"),
            *parts,
            "</svg>\n",
        ]
    )
