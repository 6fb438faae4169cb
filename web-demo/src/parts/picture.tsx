// One frame of an image field.

import type { JSX } from "preact";
import { useLayoutEffect, useRef } from "preact/hooks";

import type { ImageLayout } from "../fields";

interface Props {
  label: string;
  layout: ImageLayout;
  dtype: string;
  values?: Float64Array;
}

export function Picture({ label, layout, dtype, values }: Props): JSX.Element {
  const canvas = useRef<HTMLCanvasElement>(null);
  useLayoutEffect(() => {
    if (values) canvas.current?.getContext("2d")?.putImageData(pixels(values, layout, dtype), 0, 0);
  }, [values]);
  return (
    <canvas
      class="picture"
      ref={canvas}
      role="img"
      aria-label={label}
      width={layout.width}
      height={layout.height}
    />
  );
}

/** The values that stand for black and for white. */
function levels(values: Float64Array, dtype: string): [number, number] {
  if (dtype === "uint8") return [0, 255];
  let [least, most] = [Infinity, -Infinity];
  for (const value of values) {
    if (Number.isFinite(value)) [least, most] = [Math.min(least, value), Math.max(most, value)];
  }
  // Values that only just pass 1 are more likely metres than a picture that is nearly black.
  const white = least < 0 ? undefined : most <= 1 ? 1 : most > 32 && most <= 255 ? 255 : undefined;
  return white === undefined ? [least, most] : [0, white];
}

function pixels(values: Float64Array, layout: ImageLayout, dtype: string): ImageData {
  const { width, height, channels, isChannelsFirst } = layout;
  const [pixelStride, channelStride] = isChannelsFirst ? [1, width * height] : [channels, 1];
  const [black, white] = levels(values, dtype);
  const image = new ImageData(width, height);
  image.data.fill(255);
  for (let pixel = 0; pixel < width * height; pixel++) {
    for (let color = 0; color < 3; color++) {
      const value = values[pixel * pixelStride + (color % channels) * channelStride] ?? 0;
      image.data[pixel * 4 + color] = ((value - black) * 255) / (white - black);
    }
  }
  return image;
}
