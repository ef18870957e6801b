"""The sizes from which each pass pays. They change no result beyond rounding; tests lower them to reach every pass."""

# layout
SHORTEST_RUN = 4  # the mean length from which rows beat single synapses
SHORTEST_SORTED_ROW = 8
SHORTEST_ALIGNED_ROW = 24
MOST_ALIGNED = 1 << 21  # synapses
BLOCK = 1 << 22  # synapses that are handled at once, to bound the temporary memory
RARE = 100  # steps between calls of Python, from which it pays to keep state in another form meanwhile

# linear and hoist
COLLECTED_WORK = 0.6  # of the work as written; short of that gain, an equation is computed as it is written
SYNAPSES_TO_COLLECT = 4  # for each target
SYNAPSES_TO_HOIST = 2  # for each neuron
COST_FOR_A_NEURON_TABLE = 8
COST_FOR_A_SYNAPSE_TABLE = 30  # which costs memory and bandwidth
FEWEST_UNCACHED_VALUES = 4096  # in the tables that a synapse looks up, from which they outgrow the first cache

# share
FEWEST_SHARING = 16  # neurons
COST_FOR_A_SHARED_TABLE = 30

# sleep
FEWEST_SLEEPERS = 2000  # synapses
QUIET_SHARE = 0.5  # of the sources, above which the quiet ones fall asleep
WAKING_COST = 2  # of catching up and choosing again, in steps of all the synapses
NAP = 32  # steps between looks at the sources while nothing sleeps

# spikes
FEWEST_UNCACHED = 200_000  # synapses
MOST_PACKED = 1 << 27  # values in records, which are a second copy
LONG_RUN = 1000  # steps between two looks of Python, from which records are worth their copying

# threads
WORK_FOR_A_THREAD = 250_000  # additions; less is done sooner than it is shared
WORK_OF_A_SYNAPSE = 12
WORK_OF_A_SPIKING_SYNAPSE = 0.25  # in a mean step, as few synapses get a spike
