"""The programs that generated users run."""

from dataclasses import dataclass

from jobcast.targets import GIB, MIB


@dataclass(frozen=True)
class Application:
    """Its smallest run. `sweep` is how many jobs are submitted together, on average.

    `job_sigma` and `study_sigma` are the log-normal spreads of its runtime and bytes, between the jobs of one
    study and between studies. With no `partition`, a job's queue follows from its time limit.
    """

    name: str
    commands: str
    cpus: tuple[int, ...]
    minutes: float
    busy: float
    memory_per_core: float
    read: float
    written: float
    sweep: int
    job_sigma: tuple[float, float] = (0.07, 0.1)
    study_sigma: float = 0
    partition: str | None = None
    cpus_per_gpu: int | None = None


APPLICATIONS = (
    Application(
        "md",
        "module load gromacs\nsrun gmx_mpi mdrun -deffnm {case} -nsteps {size}00000",
        (32, 64),
        50,
        0.95,
        80 * MIB,
        0.2 * GIB,
        3 * GIB,
        3,
    ),
    Application(
        "cfd",
        "module load openfoam\ndecomposePar -case {case}\n"
        "srun pimpleFoam -parallel -case {case} -endTime {size}\nreconstructPar -case {case}",
        (64, 128),
        45,
        0.7,
        0.6 * GIB,
        8 * GIB,
        260 * GIB,
        1,
    ),
    Application(
        "align",
        "module load bwa samtools\nbwa mem -t $SLURM_NTASKS ref/genome.fa reads/{case}_{size}x.fq.gz \\\n"
        "  | samtools sort -o bam/{case}.bam\nsamtools index bam/{case}.bam",
        (8, 16),
        14,
        0.55,
        1.6 * GIB,
        35 * GIB,
        12 * GIB,
        12,
    ),
    Application(
        "train",
        "source ~/venv/bin/activate\n"
        "python train.py --data $SCRATCH/{case} --epochs {size}0 \\\n    --checkpoint-every 5",
        (4, 8),
        60,
        0.35,
        3 * GIB,
        110 * GIB,
        1.5 * GIB,
        5,
    ),
    Application(
        "scan",
        "module load R\nRscript simulate.R --draws {size}000 --out results/{case}.rds",
        (1,),
        9,
        0.98,
        250 * MIB,
        3 * MIB,
        0.4 * MIB,
        25,
    ),
    Application(
        "climate",
        "module load wrf netcdf\ncd runs/{case}\n./set_namelist --days {size}\nsrun ./real.exe\nsrun ./wrf.exe",
        (128, 256),
        35,
        0.85,
        0.9 * GIB,
        60 * GIB,
        700 * GIB,
        1,
    ),
    Application(
        "archive",
        "tar -cf $ARCHIVE/{case}.tar $(ls -d out/* | head -n {size}0)\nsha256sum $ARCHIVE/{case}.tar > {case}.sum",
        (1, 2),
        6,
        0.1,
        6 * MIB,
        90 * GIB,
        45 * GIB,
        2,
    ),
)
