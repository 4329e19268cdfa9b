analyst: {provider: default, name: analyst}
examples: {nearest: 0, steps: 1}
weights: {rank: 1, alpha: 4, among_labels: true, epochs: 20, learning_rate: 0.02, steps: 1, trim: false}
workers: 1
budget: {prices: {scripted: {input: 2, output: 2}, cheap: {input: 1, output: 1}}}
track: [app.py#GREETING]
