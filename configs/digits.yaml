# Handwritten digits of 8 by 8 pixels: ten classes, and weights that can be drawn as pictures.
# Expect a test accuracy of about 0.98.
dataset: digits
hidden_size: 128
activation: relu
optimizer: adamw
lr: 0.01
schedule: cosine
batch_size: 64
dropout: 0.2
label_smoothing: 0.1
calibrate: true
epochs: 60
