"""The whole counter against neat-python on XOR alone: `python -m benchmarks.counter`."""

import configparser
import random
import time
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import neat

import evolith

GENERATIONS = 300


def build_gene_config(name, mean, std, power, rate, replace_rate):
    values = {
        "init_mean": mean,
        "init_stdev": std,
        "init_type": "gaussian",
        "min_value": -30,
        "max_value": 30,
    }
    values |= {"mutate_power": power, "mutate_rate": rate, "replace_rate": replace_rate}
    return {f"{name}_{key}": value for key, value in values.items()}


def build_fixed_config(name, choice):
    return {f"{name}_default": choice, f"{name}_options": choice, f"{name}_mutate_rate": 0}


# The values of neat-python's own XOR example.
SETTINGS = {
    "NEAT": {
        "fitness_criterion": "max",
        "fitness_threshold": 3.9,
        "pop_size": 150,
        "reset_on_extinction": False,
        "no_fitness_termination": False,
    },
    "DefaultGenome": {
        "num_inputs": 2,
        "num_hidden": 0,
        "num_outputs": 1,
        "feed_forward": True,
        "initial_connection": "full",
        **build_gene_config("bias", 0, 1, 0.5, 0.7, 0.1),
        **build_gene_config("weight", 0, 1, 0.5, 0.8, 0.1),
        **build_gene_config("response", 1, 0, 0, 0, 0),
        **build_fixed_config("activation", "sigmoid"),
        **build_fixed_config("aggregation", "sum"),
        **dict.fromkeys(["conn_add_prob", "conn_delete_prob", "compatibility_weight_coefficient"], 0.5),
        **dict.fromkeys(["node_add_prob", "node_delete_prob"], 0.2),
        **dict.fromkeys(["enabled_rate_to_true_add", "enabled_rate_to_false_add"], 0),
        "compatibility_disjoint_coefficient": 1,
        "enabled_default": True,
        "enabled_mutate_rate": 0.01,
        "single_structural_mutation": False,
        "structural_mutation_surer": "default",
    },
    "DefaultSpeciesSet": {"compatibility_threshold": 3},
    "DefaultStagnation": {"species_fitness_func": "max", "max_stagnation": 20, "species_elitism": 2},
    "DefaultReproduction": {"elitism": 2, "survival_threshold": 0.2, "min_species_size": 2},
}


def evaluate_genomes(genomes, config):
    for _, genome in genomes:
        network = neat.nn.FeedForwardNetwork.create(genome, config)
        genome.fitness = 4 - sum((network.activate((a, b))[0] - (a ^ b)) ** 2 for a in (0, 1) for b in (0, 1))


def solve_xor(seed):
    parser = configparser.ConfigParser()
    parser.read_dict(SETTINGS)
    with TemporaryDirectory() as directory:
        with Path(directory, "xor").open("w") as file:
            parser.write(file)
        config_types = (
            neat.DefaultGenome,
            neat.DefaultReproduction,
            neat.DefaultSpeciesSet,
            neat.DefaultStagnation,
        )
        config = neat.Config(*config_types, f"{directory}/xor")
    random.seed(seed)
    return neat.Population(config).run(evaluate_genomes, GENERATIONS).fitness >= 3.9


def measure_cpu_time(job, *arguments, **options):
    started = time.process_time()
    return job(*arguments, **options), time.process_time() - started


def main():
    evolith.evolve("counter3")
    # Each call includes lowering and the proof, and raises if the network is not exact.
    counter_runs = [measure_cpu_time(evolith.evolve, "counter3", seed=seed) for seed in range(100)]
    neat_runs = [measure_cpu_time(solve_xor, seed) for seed in range(20)]
    counter_time, neat_time = (
        median(t for _, t in counter_runs),
        median(t for solved, t in neat_runs if solved),
    )
    max_units = max(model.design.hidden_units for model, _ in counter_runs)
    print(
        f"counter3: {len(counter_runs)} of 100 exact, at most {max_units} hidden units, "
        f"median {counter_time * 1e3:.1f} ms"
    )
    print(f"neat-python: {sum(solved for solved, _ in neat_runs)} of 20, median of those {neat_time:.2f} s")
    print(f"ratio 1/{neat_time / counter_time:.0f}")


if __name__ == "__main__":
    main()
