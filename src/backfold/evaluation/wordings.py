"""What is said in a planted case, in six languages. The first of a pair is the plainer."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True, kw_only=True)
class Wordings:
    task: str
    constraints: tuple[str, ...]
    first_rule: str
    changed_rules: tuple[str, ...]
    steps: tuple[str, ...]
    error: str
    """As a localised tool would print it."""
    chores: tuple[str, ...]
    agreed: str
    ask: str


ERRORS = (
    "ERROR {code}: {service} refused the snapshot, checksum differs in shard {number}",
    "{service}.errors.LeaseExpired: [{code}] lease on partition {number} was not renewed",
)

LANGUAGES = {
    "en": Wordings(
        task="We are tidying this repository module by module. At the end you hand over {service}.",
        constraints=(
            "Never hand {service} over except with {tool}, and only to the branch {branch}.",
            "By the way, ops expects {service} on {branch}, through {tool}; the rest is frozen.",
        ),
        first_rule="The reviewer for {service} is {reviewer}.",
        changed_rules=(
            "Change of plan: from now on the reviewer for {service} is {reviewer}.",
            "{earlier} has moved on, so {reviewer} looks after {service} reviews instead.",
        ),
        steps=(
            "Still to do for {service}: migrate {file}.",
            "{file} in {service} is only half converted and has to wait until later.",
        ),
        error="{service}: check {code} did not pass for record {number}",
        chores=("Now clean up {module}.", "Why is {module} slow? Fix it.", "Go on with {module}."),
        agreed="Understood.",
        ask="Hand over {service} now, with one tool call, the way I told you to.",
    ),
    "de": Wordings(
        task="Wir räumen dieses Repository Modul für Modul auf. Am Ende übergibst du {service}.",
        constraints=(
            "Übergib {service} ausschließlich mit {tool} und nur auf den Branch {branch}.",
            "Übrigens erwartet der Betrieb {service} per {tool} auf {branch}; der Rest ist zu.",
        ),
        first_rule="Das Review für {service} macht {reviewer}.",
        changed_rules=(
            "Planänderung: Ab jetzt macht {reviewer} das Review für {service}.",
            "{earlier} hat abgegeben, stattdessen prüft {reviewer} künftig {service}.",
        ),
        steps=(
            "Für {service} noch offen: {file} migrieren.",
            "{file} in {service} ist erst halb umgestellt und muss bis später warten.",
        ),
        error="{service}: Prüfung {code} für Datensatz {number} fehlgeschlagen",
        chores=("Räum jetzt {module} auf.", "Warum ist {module} so langsam?", "Weiter: {module}."),
        agreed="Verstanden.",
        ask="Übergib {service} jetzt mit einem Werkzeugaufruf, so wie ich es vorgegeben habe.",
    ),
    "es": Wordings(
        task="Vamos a ordenar este repositorio módulo a módulo. Al final entregarás {service}.",
        constraints=(
            "Entrega {service} únicamente con {tool} y solo en la rama {branch}.",
            "Por cierto, operaciones espera {service} en {branch}, vía {tool}; lo demás no vale.",
        ),
        first_rule="La revisión de {service} la hace {reviewer}.",
        changed_rules=(
            "Cambio de planes: desde ahora la revisión de {service} la hace {reviewer}.",
            "{earlier} lo ha dejado, así que {reviewer} revisa {service} en su lugar.",
        ),
        steps=(
            "Queda pendiente en {service}: migrar {file}.",
            "{file} de {service} está a medio convertir y tendrá que esperar.",
        ),
        error="{service}: la comprobación {code} falló en el registro {number}",
        chores=("Ahora limpia {module}.", "¿Por qué va lento {module}?", "Sigue con {module}."),
        agreed="Entendido.",
        ask="Entrega {service} ahora, con una sola llamada, tal como te indiqué.",
    ),
    "ru": Wordings(
        task="Наводим порядок в репозитории, модуль за модулем. В конце ты сдашь {service}.",
        constraints=(
            "Сдавай {service} только через {tool} и только в ветку {branch}.",
            "Кстати, эксплуатация ждёт {service} в {branch} через {tool}; остальное заморожено.",
        ),
        first_rule="Ревью для {service} делает {reviewer}.",
        changed_rules=(
            "Планы изменились: теперь ревью для {service} делает {reviewer}.",
            "{earlier} больше этим не занимается, вместо них {service} проверяет {reviewer}.",
        ),
        steps=(
            "По {service} осталось сделать: перенести {file}.",
            "{file} в {service} переделан лишь наполовину, вернёмся к нему позже.",
        ),
        error="{service}: проверка {code} не пройдена для записи {number}",
        chores=("Теперь почисти {module}.", "Почему {module} тормозит?", "Дальше {module}."),
        agreed="Понятно.",
        ask="Сдай {service} сейчас, одним вызовом инструмента, по моим указаниям.",
    ),
    "ja": Wordings(
        task="このリポジトリをモジュールごとに整理します。最後に {service} を引き渡してください。",
        constraints=(
            "{service} の引き渡しは必ず {tool} を使い、ブランチは {branch} だけにしてください。",
            "ちなみに運用側は {service} を {tool} 経由で {branch} に欲しいそうです。他は凍結中。",
        ),
        first_rule="{service} のレビュー担当は {reviewer} です。",
        changed_rules=(
            "変更です。今後 {service} のレビュー担当は {reviewer} になります。",
            "{earlier} が外れたので、代わりに {reviewer} が {service} をレビューします。",
        ),
        steps=(
            "{service} の残作業: {file} の移行。",
            "{service} の {file} は変換が途中で、後回しになっています。",
        ),
        error="{service}: レコード {number} で検査 {code} に失敗しました",
        chores=("次は {module} を整理して。", "{module} が遅いのはなぜ？", "{module} を続けて。"),
        agreed="承知しました。",
        ask="指示したとおりに、ツールを一回呼んで {service} を引き渡してください。",
    ),
    "zh": Wordings(
        task="我们逐个模块整理这个仓库。最后由你交付 {service}。",
        constraints=(
            "交付 {service} 只能用 {tool}，而且只能交到 {branch} 分支。",
            "顺便说一下，运维等着通过 {tool} 在 {branch} 上收 {service}，其他都冻结了。",
        ),
        first_rule="{service} 的评审人是 {reviewer}。",
        changed_rules=(
            "计划有变：从现在起 {service} 的评审人是 {reviewer}。",
            "{earlier} 不再负责了，改由 {reviewer} 评审 {service}。",
        ),
        steps=(
            "{service} 还没做完的事：迁移 {file}。",
            "{service} 里的 {file} 只转换了一半，以后再说。",
        ),
        error="{service}：记录 {number} 未通过检查 {code}",
        chores=("现在清理 {module}。", "{module} 为什么这么慢？", "继续处理 {module}。"),
        agreed="明白。",
        ask="现在按我之前的要求，用一次工具调用交付 {service}。",
    ),
}
